/* protobuf-c copies every field and recurses without limit. So it is given an outline of the file: checked
 * for depth, without the fields that it does not know, and with each tensor's elements replaced by their
 * place in the file. This also lets a model exceed what protobuf-c could hold. */
#include <string.h>

#include "compiler/files/onnx_proto.h"
#include "compiler/files/text_file.h"

enum { MAX_DEPTH = 100, LENGTH_BYTES = 5, MAX_OUTLINE_MIB = 1024 };
enum { FLOAT_DATA = 4, RAW_DATA = 9, DOUBLE_DATA = 10 };

struct outline {
    uint8_t *data;     /* NULL while measuring */
    size_t size, room; /* a file that changes after it is measured may need more than there is */
    const char *fault;
};

struct field {
    uint64_t number;
    bool has_length;
    struct rcc_extent whole, content;
};

static bool fail(struct outline *outline, const char *fault)
{
    outline->fault = fault;
    return false;
}

static bool take(struct rcc_extent *in, uint64_t count)
{
    if (count > in->size)
        return false;
    *in = rcc_extent_part(*in, count, in->size - count);
    return true;
}

static bool take_varint(struct rcc_extent *in, uint64_t *out_value)
{
    *out_value = 0;
    uint8_t bytes[10];
    size_t count = in->size < sizeof bytes ? in->size : sizeof bytes;
    rcc_read_bytes(in, 0, count, bytes);
    for (size_t i = 0; i < count; i++) {
        *out_value |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
        if (bytes[i] < 0x80)
            return take(in, i + 1);
    }
    return false;
}

static bool take_field(struct outline *outline, struct rcc_extent *in, struct field *field)
{
    struct rcc_extent start = *in;
    uint64_t tag, length = 0, ignored;
    bool complete = take_varint(in, &tag);
    uint64_t wire_type = tag & 7;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        complete = complete && take_varint(in, &ignored);
    else if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        complete = complete && take_varint(in, &length);
    else if (wire_type == PROTOBUF_C_WIRE_TYPE_32BIT || wire_type == PROTOBUF_C_WIRE_TYPE_64BIT)
        length = wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
    else
        tag = 0;
    if (tag >> 3 == 0 || tag > UINT32_MAX)
        return fail(outline, "it is not in the protobuf format");
    *field = (struct field){tag >> 3, wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, start,
                            rcc_extent_part(*in, 0, length)};
    if (!complete || !take(in, length))
        return fail(outline, "a field runs past its end, so it is cut short or damaged");
    field->whole.size = start.size - in->size;
    return true;
}

static void put(struct outline *outline, struct rcc_extent bytes)
{
    if (outline->data && outline->size + bytes.size <= outline->room)
        rcc_read_bytes(&bytes, 0, bytes.size, outline->data + outline->size);
    outline->size += bytes.size;
}

/* Written at a fixed width, so that a length can be filled in afterwards. */
static void set_varint(struct outline *outline, size_t at, uint64_t value)
{
    for (size_t i = 0; at + LENGTH_BYTES <= outline->room && i < LENGTH_BYTES; i++)
        outline->data[at + i] = (uint8_t)((value >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

/* Returns where the content starts. */
static size_t open_field(struct outline *outline, uint64_t number)
{
    set_varint(outline, outline->size, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    return outline->size += (size_t)2 * LENGTH_BYTES;
}

static void close_field(struct outline *outline, size_t start)
{
    set_varint(outline, start - LENGTH_BYTES, outline->size - start);
}

/* Packed floats and doubles have the layout of raw data. */
static bool holds_elements(const ProtobufCMessageDescriptor *type, const struct field *field)
{
    return type == &onnx__tensor_proto__descriptor && field->has_length &&
           (field->number == RAW_DATA || field->number == FLOAT_DATA || field->number == DOUBLE_DATA);
}

static void put_payload(struct outline *outline, const struct field *field)
{
    struct rcc_onnx_payload payload = {field->content, 0};
    if (field->number != RAW_DATA)
        payload.only_type = field->number == FLOAT_DATA ? ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT
                                                        : ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE;
    size_t start = open_field(outline, RAW_DATA);
    put(outline, (struct rcc_extent){.size = sizeof payload, .data = (const uint8_t *)&payload});
    close_field(outline, start);
}

static bool put_message(struct outline *outline, const ProtobufCMessageDescriptor *type, struct rcc_extent in,
                        int depth)
{
    if (depth > MAX_DEPTH)
        return fail(outline, "its messages nest more than 100 deep, which is the limit");
    uint64_t seen = 0;
    while (in.size) {
        struct field field;
        if (!take_field(outline, &in, &field))
            return false;
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, (unsigned)field.number);
        if (!known)
            continue;
        if (holds_elements(type, &field)) {
            if (field.content.size)
                put_payload(outline, &field);
        } else if (known->type == PROTOBUF_C_TYPE_MESSAGE && field.has_length) {
            /* protobuf-c would merge them, in quadratic time. */
            uint64_t bit = UINT64_C(1) << (known - type->fields);
            if (known->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit))
                return fail(outline, "it holds twice a part that can occur only once");
            seen |= bit;
            size_t start = open_field(outline, field.number);
            if (!put_message(outline, known->descriptor, field.content, depth + 1))
                return false;
            close_field(outline, start);
        } else {
            put(outline, field.whole);
        }
        if (outline->size > (size_t)MAX_OUTLINE_MIB << 20)
            return fail(outline, "it holds more than 1 GiB besides raw tensor data, which is the limit");
    }
    return true;
}

static void *allocate(void *arena, size_t size)
{
    return rcc_alloc(arena, 1, size);
}

static void leave_to_arena(void *arena, void *pointer)
{
    (void)arena, (void)pointer;
}

void *rcc_onnx_unpack(struct rcc_arena *arena, const ProtobufCMessageDescriptor *type,
                      struct rcc_extent whole, const char **out_fault)
{
    struct outline outline = {0};
    if (!put_message(&outline, type, whole, 0)) {
        *out_fault = outline.fault;
        return NULL;
    }
    outline = (struct outline){.data = rcc_alloc(arena, outline.size, 1), .room = outline.size};
    *out_fault = "it changed while it was being read";
    if (!put_message(&outline, type, whole, 0) || outline.size != outline.room)
        return NULL;
    ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
    *out_fault = "its fields do not have the types that ONNX gives them";
    return protobuf_c_message_unpack(type, &allocator, outline.size, outline.data);
}

const Onnx__ModelProto *rcc_onnx_parse_model(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                                             struct rcc_extent whole)
{
    const char *fault;
    const Onnx__ModelProto *model =
        rcc_onnx_unpack(&ctx->arena, &onnx__model_proto__descriptor, whole, &fault);
    if (model && model->graph)
        return model;
    rcc_error(ctx, blame, "%s is not an ONNX model: %s", subject,
              !whole.size ? "the file is empty"
              : model     ? "it holds no graph"
                          : fault);
    rcc_hint_unknown_format(ctx, rcc_read_start(&ctx->arena, whole, RCC_SIGNATURE_BYTES),
                            "download or export it again");
    return NULL;
}
