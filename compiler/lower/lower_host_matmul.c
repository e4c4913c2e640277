/* Lowers a matmul to a host program with a row of K products for each element of the result. It is slow, and
 * serves only for few weights or terms, or where a board file has ruled out the NPU's recipes. */
#include "compiler/lower/host_builder.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/products.h"

/* [.., x, k] as [.., rows, cols, k], where x is the rows or the columns and the other is broadcast. */
static struct rcc_view as_terms(struct rcc_lowering *l, const struct rcc_view *view, bool is_left,
                                const struct rcc_shape *terms)
{
    struct rcc_shape own = *terms;
    own.dims[own.rank - (is_left ? 2 : 3)] = 1;
    return rcc_reshaped(l, view, &own);
}

static struct rcc_shape shape_of_terms(struct rcc_shape result, int64_t k)
{
    if (result.rank == RCC_MAX_RANK)
        result = (struct rcc_shape){
            3, {rcc_batch_count(&result), rcc_last_dim(&result, 2), rcc_last_dim(&result, 1)}};
    result.dims[result.rank++] = k;
    return result;
}

struct rcc_view rcc_multiply_on_host(struct rcc_lowering *l, const struct rcc_view *a,
                                     const struct rcc_view *b, enum rcc_dtype in, enum rcc_dtype out,
                                     const char *reason)
{
    l->program->macs += rcc_shape_elements(&a->shape) * rcc_last_dim(&b->shape, 1);
    int last = a->shape.rank - 1;
    int64_t k = a->shape.dims[last];
    struct rcc_shape shape = rcc_with_matrix(&a->shape, a->shape.dims[last - 1], b->shape.dims[last]);
    struct rcc_shape terms = shape_of_terms(shape, k), sums = terms;
    sums.dims[sums.rank - 1] = 1;

    /* Packed weights have their terms side by side, as the host reads them fastest. */
    struct rcc_view kernels = rcc_view_swap(b, last - 1, last);
    if (in != RCC_F32 && k > 1 && kernels.step[last].col != 1)
        kernels = rcc_npu_weights(l, &kernels, in);
    struct rcc_view left = as_terms(l, a, true, &terms), right = as_terms(l, &kernels, false, &terms);

    bool is_float = rcc_dtypes[in].is_float;
    struct rcc_host_builder host = rcc_host_begin(l, &terms, is_float ? RCC_F32 : RCC_I32, reason);
    int features = rcc_host_load(&host, &left);
    int products = rcc_host_binary(&host, RCC_HOST_MUL, features, rcc_host_load(&host, &right));
    int sum = rcc_host_unary(&host, RCC_HOST_ROW_SUM, products);
    if (!is_float && out != RCC_I32)
        sum = rcc_host_cast(&host, sum, out);
    return rcc_dense_view(rcc_host_result(&host, sum, &sums).storage, &shape);
}
