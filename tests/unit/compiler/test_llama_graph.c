/* examples/llm/llama.rcg on a small sharded bf16 checkpoint, against the model written out in plain C. */
#include <jansson.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "compiler/option_table.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "ir/graph/axes.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

enum { TOKENS = 5, LAYERS = 2, D = 24, FF = 40, HEADS = 4, KV_HEADS = 2, WIDTH = 8, VOCAB = 11, MOST = 40 };

static const int32_t tokens[TOKENS] = {3, 10, 0, 3, 7};
static struct rcc_ctx ctx;
static json_t *shards;

/* Makes a tensor of [rows, columns], or of [rows] if `columns` is 0, and saves it as a shard of its own. */
static const double *saved(const char *key, int rows, int columns)
{
    size_t count = (size_t)rows * (size_t)(columns ? columns : 1), number = json_object_size(shards);
    double *values = RCC_NEW_ARRAY(&ctx.arena, double, count);
    uint16_t *stored = RCC_NEW_ARRAY(&ctx.arena, uint16_t, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = ((double)(rcc_random_at(number, i) % 129) - 64) / (columns ? 128 : 64);
        rcc_store_real(RCC_BF16, stored, (int64_t)i, values[i]);
    }
    const char *name = rcc_format(&ctx.arena, "shard-%zu.safetensors", number);
    const char *header = rcc_format(
        &ctx.arena, "{\"%s\": {\"dtype\": \"BF16\", \"shape\": [%d%s], \"data_offsets\": [0, %zu]}}", key,
        rows, columns ? rcc_format(&ctx.arena, ", %d", columns) : "", 2 * count);
    FILE *file = fopen(name, "wb");
    assert_non_null(file);
    fwrite(&(uint64_t){strlen(header)}, sizeof(uint64_t), 1, file);
    fputs(header, file);
    fwrite(stored, 2, count, file);
    assert_int_equal(fclose(file), 0);
    json_object_set_new(shards, key, json_string(name));
    return values;
}

struct rows {
    double at[TOKENS][MOST];
};

static struct rows times(const struct rows *x, const double *w, int n, int k)
{
    struct rows y = {0};
    for (int t = 0; t < TOKENS; t++)
        for (int i = 0; i < n * k; i++)
            y.at[t][i / k] += x->at[t][i % k] * w[i];
    return y;
}

static struct rows linear(const struct rows *x, const char *layer, const char *name, int n, int k, bool bias)
{
    struct rows y = times(x, saved(rcc_format(&ctx.arena, "%s%s.weight", layer, name), n, k), n, k);
    const double *b = bias ? saved(rcc_format(&ctx.arena, "%s%s.bias", layer, name), n, 0) : NULL;
    for (int i = 0; b && i < TOKENS * n; i++)
        y.at[i / n][i % n] += b[i % n];
    return y;
}

static struct rows norm(struct rows x, const char *layer, const char *name)
{
    const double *gain = saved(rcc_format(&ctx.arena, "%s%s.weight", layer, name), D, 0);
    for (int t = 0; t < TOKENS; t++) {
        double squares = 0;
        for (int i = 0; i < D; i++)
            squares += x.at[t][i] * x.at[t][i];
        for (int i = 0; i < D; i++)
            x.at[t][i] *= gain[i] / sqrt(squares / D + 1e-3);
    }
    return x;
}

static struct rows rotated(struct rows x)
{
    struct rows y;
    for (int t = 0; t < TOKENS; t++) {
        for (int i = 0; i < MOST; i++) {
            double angle = t * pow(50, -2.0 * (i % (WIDTH / 2)) / WIDTH);
            double other = i % WIDTH < WIDTH / 2 ? -x.at[t][i + WIDTH / 2] : x.at[t][i - WIDTH / 2];
            y.at[t][i] = x.at[t][i] * cos(angle) + other * sin(angle);
        }
    }
    return y;
}

static void attend(const struct rows *q, const struct rows *k, const struct rows *v, int t, int head,
                   double *out)
{
    int own = head * WIDTH, shared = head / (HEADS / KV_HEADS) * WIDTH;
    double total = 0;
    for (int s = 0; s <= t; s++) {
        double score = 0;
        for (int i = 0; i < WIDTH; i++)
            score += q->at[t][own + i] * k->at[s][shared + i] / sqrt(WIDTH);
        total += exp(score);
        for (int i = 0; i < WIDTH; i++)
            out[own + i] += exp(score) * v->at[s][shared + i];
    }
    for (int i = 0; i < WIDTH; i++)
        out[own + i] /= total;
}

static void add_to(struct rows *h, struct rows more)
{
    for (int i = 0; i < TOKENS * D; i++)
        h->at[i / D][i % D] += more.at[i / D][i % D];
}

static void run_layer(struct rows *h, const char *layer, bool bias)
{
    struct rows x = norm(*h, layer, "input_layernorm"), mixed = {0};
    struct rows q = rotated(linear(&x, layer, "self_attn.q_proj", HEADS * WIDTH, D, bias));
    struct rows k = rotated(linear(&x, layer, "self_attn.k_proj", KV_HEADS * WIDTH, D, bias));
    struct rows v = linear(&x, layer, "self_attn.v_proj", KV_HEADS * WIDTH, D, bias);
    for (int i = 0; i < TOKENS * HEADS; i++)
        attend(&q, &k, &v, i / HEADS, i % HEADS, mixed.at[i / HEADS]);
    add_to(h, linear(&mixed, layer, "self_attn.o_proj", D, HEADS * WIDTH, false));
    x = norm(*h, layer, "post_attention_layernorm");
    struct rows gate = linear(&x, layer, "mlp.gate_proj", FF, D, false);
    struct rows up = linear(&x, layer, "mlp.up_proj", FF, D, false);
    for (int i = 0; i < TOKENS * FF; i++)
        up.at[i / FF][i % FF] *= gate.at[i / FF][i % FF] / (1 + exp(-gate.at[i / FF][i % FF]));
    add_to(h, linear(&up, layer, "mlp.down_proj", D, FF, false));
}

/* Writes the checkpoint to the working folder, and returns its logits. */
static struct rows save_model(bool bias, bool tied)
{
    shards = json_object();
    const double *embedding = saved("model.embed_tokens.weight", VOCAB, D);
    struct rows h = {0};
    for (int i = 0; i < TOKENS * D; i++)
        h.at[i / D][i % D] = embedding[tokens[i / D] * D + i % D];
    for (int layer = 0; layer < LAYERS; layer++)
        run_layer(&h, rcc_format(&ctx.arena, "model.layers.%d.", layer), bias);
    h = norm(h, "model.", "norm");
    struct rows logits = times(&h, tied ? embedding : saved("lm_head.weight", VOCAB, D), VOCAB, D);
    json_t *index = json_pack("{s:o}", "weight_map", shards);
    assert_int_equal(json_dump_file(index, "model.safetensors.index.json", 0), 0);
    json_decref(index);
    return logits;
}

static const struct rcc_graph *read_model(const char *first, const char *second)
{
    const char *const settings[] = {
        "MODEL=.", "M=5",        "OUT=4",   "L=8",      "CAPACITY=16", "LAYERS=2", "D=24", "FF=40",
        "HEADS=4", "KV_HEADS=2", "WIDTH=8", "VOCAB=11", "EPS=1e-3",    "THETA=50", first,  second};
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    for (size_t i = 0; i < RCC_COUNT(settings); i++)
        assert_true(rcc_request_set(&ctx, &request, "dim", settings[i]));
    size_t count;
    const struct rcc_named_graph *graphs =
        rcc_request_graphs(&ctx, &request, REGCC_SOURCE_DIR "/examples/llm/llama.rcg", &count);
    return graphs ? graphs->graph : NULL;
}

static void assert_logits(const struct rcc_graph *graph, struct rows expected)
{
    assert_non_null(graph);
    const struct rcc_tensor inputs[] = {{RCC_I32, {1, {TOKENS}}, (void *)tokens},
                                        {RCC_I32, {0}, &(int32_t){0}}};
    struct rcc_tensor logits;
    assert_true(rcc_reference_run(&ctx, graph, inputs, NULL, &logits));
    assert_int_equal(logits.dtype, RCC_F32);
    assert_int_equal(rcc_shape_elements(&logits.shape), (TOKENS - 1) * VOCAB);
    /* The graph rounds queries, keys and values to fp16. Logits are about 1. */
    for (int i = 0; i < (TOKENS - 1) * VOCAB; i++)
        test_assert_near(((const float *)logits.data)[i], expected.at[1 + i / VOCAB][i % VOCAB], 5e-3);
}

static void llama_has_tied_embeddings(void **state)
{
    (void)state;
    struct rows expected = save_model(false, true);
    const struct rcc_graph *graph = read_model("TIED=true", "QKV_BIAS=false");
    assert_logits(graph, expected);
    assert_int_equal(graph->files.count, 2 + 2 + 9 * LAYERS); /* the graph, the index and each shard */
    /* A printed graph has the compiled sizes alone. */
    rcc_make_exact(graph, rcc_node_dims(graph->inputs.items[0]), "it is printed");
    test_assert_round_trips(&ctx, rcc_settle_exact_dims(&ctx, graph));
}

static void qwen_has_biases_and_may_have_its_own_head(void **state)
{
    (void)state;
    struct rows expected = save_model(true, false);
    assert_logits(read_model("TIED=false", "QKV_BIAS=true"), expected);
}

static void a_missing_tensor_is_named_with_its_layer(void **state)
{
    (void)state;
    save_model(false, true);
    assert_null(read_model("LAYERS=9", "MODEL=model.safetensors.index.json"));
    assert_int_equal(ctx.error_count, 1);
    const char *text = test_printed_diagnostics(&ctx, false);
    assert_non_null(strstr(text, "no shard for the tensor 'model.layers.2.input_layernorm.weight'"));
    assert_non_null(strstr(text, "with layer = 2"));
}

static void random_weights_need_no_file(void **state)
{
    (void)state;
    const struct rcc_graph *graph = read_model("MODEL=absent", "RANDOM=1");
    assert_non_null(graph);
    assert_int_equal(graph->files.count, 1);
}

static int reset(void **state)
{
    (void)state;
    rcc_arena_free(&ctx.arena);
    ctx = (struct rcc_ctx){0};
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(llama_has_tied_embeddings, reset),
        cmocka_unit_test_teardown(qwen_has_biases_and_may_have_its_own_head, reset),
        cmocka_unit_test_teardown(a_missing_tensor_is_named_with_its_layer, reset),
        cmocka_unit_test_teardown(random_weights_need_no_file, reset),
    };
    return chdir(test_temp_dir()) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
