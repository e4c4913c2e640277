#!/usr/bin/env bash
# Fuzzes the file readers under ASan and UBSan, one after another; see docs/limits.md.
# Usage: tests/fuzz/run.sh [SECONDS] [TARGET]..     by default each target for 600 seconds
#        tests/fuzz/run.sh --runs N [TARGET]..      the same N inputs every time, from the seeds alone
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=tests/packages.sh
. tests/packages.sh
build='build-fuzz'
targets=(dsl json onnx npy safetensors bundle regcmd dump pb shards onnx-weights case board)

seconds=600 runs=
if [ "${1:-}" = --runs ]; then
    runs=${2:?needs a count}
    shift 2
elif [[ ${1:-} =~ ^[0-9]+$ ]]; then
    seconds=$1
    shift
fi
[ $# -gt 0 ] || set -- "${targets[@]}"
for target; do
    if [[ " ${targets[*]} " != *" $target "* ]]; then
        echo "error: '$target' is not one of the targets: ${targets[*]}" >&2
        exit 2
    fi
done

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${FUZZ_PACKAGES[@]}"
# The measured depth of the stack varies with its address, which would make runs differ.
cmake -S . -B $build -G Ninja -DCMAKE_C_COMPILER=clang-14 -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS="-O1 -fno-sanitize-coverage=stack-depth" \
    -DREGCC_SANITIZE=address,undefined,fuzzer-no-link >/dev/null
cmake --build $build --target fuzz_readers

# The repository has no files of these kinds, so they are written here.
mkdir -p $build/seeds $build/found
for type in '<f2' '>f4' '<f8' '|i1' '<u2' '>i8' '|b1'; do
    for order in False True; do
        printf '\x93NUMPY\x01\x00\x76\x00%-117s\n%0*d' \
            "{'descr': '$type', 'fortran_order': $order, 'shape': (2, 3), }" $((6 * ${type:2})) 0 \
            >"$build/seeds/${type:1}-$order.npy"
    done
done
for type in F16:12 BF16:12 F64:48 I8:6 U32:24 BOOL:6; do
    printf '\x60\0\0\0\0\0\0\0%-96s%0*d' \
        "{\"__metadata__\":{},\"w\":{\"dtype\":\"${type%:*}\",\"shape\":[2,3],\"data_offsets\":[0,${type#*:}]}}" \
        "${type#*:}" 0 >"$build/seeds/${type%:*}.safetensors"
done
printf '# a comment\n0201000000b11040\r\n0x1001200000004020  # an address\n0041000000000000\n' >$build/seeds/words.regs
printf '\x40\x10\xb1\0\0\0\x01\x02\0\0\0\0\0\0\x41\0' >$build/seeds/words.dump
echo '{"metadata": {}, "weight_map": {"v": "absent", "w": "model-1.safetensors"}}' >$build/seeds/index.shards
echo '{"regcc_board": 1, "driver": "rknpu", "simulated": false, "recipes": {"f16-cube": "passed"},
 "last_workload": {"name": "three-cores", "verdict": "passed"}, "costs": {"mhz": 1000}}' >$build/seeds/one.board
for driver in rknpu rocket; do
    cat >$build/seeds/$driver.case <<END
{"format": 1, "driver": "$driver",
 "buffers": [{"name": "a", "iova": "0x1000", "size": 4096, "file": "a.bin"}, {"name": "c", "iova": 8192, "size": 128}],
 "submits": [{"flags": 5, "core_mask": 1, "stage": 0, "tasks": [
   {"regcmd_addr": "0x1000", "regcfg_amount": 8, "regcmd_count": 12, "enable_mask": 13, "int_mask": 768}]}],
 "expect": [{"buffer": "c", "offset": 0, "dtype": "u8", "file": "c.bin", "mask": "m.bin", "atol": 0, "rtol": 0.5}]}
END
done
# An f16[2, 3] called w in a side file, alone and as a model's initializer. The reader checks that the file exists.
tensor='\x08\x02\x08\x03\x10\x0a\x42\x01w\x70\x01\x6a\x15\x0a\x08location\x12\x09README.md\x6a\x0b\x0a\x06offset\x12\x018'
printf '%b' "$tensor" >$build/seeds/external.pb
printf '%b' '\x08\x08\x3a\x36\x2a\x2f' "$tensor" '\x62\x03\x0a\x01w\x42\x02\x10\x0d' >$build/seeds/external.onnx

# seeds TARGET: its files, with commas between them.
seeds() {
    local ending=$1 folders=(examples tests/samples tests/golden "$build/seeds")
    case $1 in
    dsl) ending=rcg ;;
    bundle) ending=rcb ;;
    regcmd) ending=regs ;;
    onnx-weights) ending=onnx ;;
    pb) folders+=(/usr/share/libonnx-testdata/data/node/test_cast*) ;;
    onnx) folders+=(/usr/share/libonnx-testdata/data/node) ;;
    esac
    find "${folders[@]}" -name "*.$ending" -size -64k | LC_ALL=C sort | paste -sd, | tr -d '\n'
}

# A failed allocation is an error that regcc reports, so a large one fails instead of ending the run.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=256 UBSAN_OPTIONS=print_stacktrace=1
status=0
for target; do
    seeds "$target" >"$build/$target.seeds"
    if [ -n "$runs" ]; then
        # Compared values include addresses, and the checks of memory between inputs depend on the timing of a
        # thread. Leaks are still reported at exit.
        options=(-seed=1 "-runs=$runs" -use_cmp=0 -use_memmem=0 -reload=0 -rss_limit_mb=0 -detect_leaks=0)
    else
        mkdir -p "$build/corpus/$target"
        options=("-max_total_time=$seconds" -timeout=20 "$build/corpus/$target")
    fi
    if REGCC_FUZZ_TARGET=$target $build/tests/fuzz/fuzz_readers "-seed_inputs=@$build/$target.seeds" \
        "-artifact_prefix=$build/found/$target-" "${options[@]}" 2>"$build/$target.log"; then
        echo "$target: $(tail -n 1 "$build/$target.log")"
    else
        tail -n 60 "$build/$target.log"
        echo "FAILED: $target; see $build/$target.log" >&2
        status=1
    fi
done
exit $status
