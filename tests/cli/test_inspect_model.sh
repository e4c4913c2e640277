#!/usr/bin/env bash
# `inspect` lists what an ONNX model takes, gives and uses, with no sizes given.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

input='type { tensor_type { elem_type: 1 shape { dim { dim_param: "n\033[1m" } dim { dim_value: 3 } dim {} } } }'
protoc-c --proto_path=/usr/include/onnx --encode=onnx.ModelProto onnx.proto >model.ONNX <<END
ir_version: 8 opset_import { version: 17 }
graph {
    input { name: "x\"\377" $input } input { name: "é" $input } output { name: "y" }
    node { op_type: "Add" input: ["x\"\377", "é"] output: "a" }
    node { op_type: "Odd" input: "a" output: "b" name: "first" attribute { name: "way" type: STRING s: "up" } }
    node { op_type: "Odd" input: "b" output: "y" attribute { name: "way" type: STRING s: "up" } }
    node { op_type: "Unused" input: "a" output: "c" }
}
END

expect 0 "$REGCC" inspect model.ONNX
diff - out <<'END' || fail "the text differs"
inputs
  x"\xff    float[n\x1b[1m, 3, x"\xff_2]
  é         float[n\x1b[1m, 3, é_2]
outputs
  y         unknown
free dimensions, for -D
  n\x1b[1m  axis 0 of x"\xff, axis 0 of é
  x"\xff_2  axis 2 of x"\xff
  é_2       axis 2 of é
ops, of opset 17
  Add  1
  Odd  2  2 refused
would be refused
  node 'first' and 1 more: Odd: this op is not supported (with way='up')
  hint: export the model with other ops, or cut it around those nodes with onnx.utils.extract_model and compute them in your program
END

expect 0 "$REGCC" inspect model.ONNX --json -o facts.json
tr -d ' \n' <facts.json >facts
has facts '{"name":"é","type":"float","shape":["n\u001B[1m",3,"é_2"]}'
has facts '{"name":"y","type":"unknown","shape":null}'
has facts '"axes":[{"input":"x\"\\xff","axis":0},{"input":"é","axis":0}]'
has facts '{"op":"Odd","nodes":2,"refused":2,"not_checked":0}'

cp model.ONNX before
expect 1 "$REGCC" inspect model.ONNX -o model.ONNX
cmp before model.ONNX || fail "the model was overwritten"
expect 2 "$REGCC" inspect model.ONNX --html
has err "--html needs a bundle"
head -c 40 model.ONNX >short.onnx
expect 1 "$REGCC" inspect short.onnx
