#!/usr/bin/env bash
# Host steps and jobs run together on a driver whose jobs take time, and the rules of rknpu still hold.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

cat >two.rcg <<'END'
input x: f16[256, 256]
weight a: f16[256, 1024] = random(1, 0.1)
weight b: f16[1024, 256] = random(2, 0.1)
weight c: f16[256, 1024] = random(3, 0.1)
weight d: f16[1024, 256] = random(4, 0.1)
output y = softmax(x @ a, axis=-1) @ b + softmax(x @ c, axis=-1) @ d
END
printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<f2', 'fortran_order': False, 'shape': (256, 256), }" >x.npy
head -c $((256 * 256 * 2)) <(yes '01234' | tr '\n' 5) >>x.npy
expect 0 "$REGCC" compile two.rcg -o two.rcb
expect 0 "$REGCC" compile two.rcg --cores 1 -o one.rcb
expect 0 "$REGCC" run two.rcb -i x.npy -o plain.npy --device sim

# Prints how many host steps of a trace lie wholly inside a job, and the microseconds of the longest job.
read_trace() {
    sed -nE 's/.*"cat":"(job|host_step)".*"ts":([0-9]+),"dur":([0-9]+).*/\1 \2 \3/p' "$1" | awk '
        $1 == "job" { start[++jobs] = $2; end[jobs] = $2 + $3; if ($3 > longest) longest = $3 }
        $1 == "host_step" { from[++steps] = $2; to[steps] = $2 + $3 }
        END {
            for (s = 1; s <= steps; s++)
                for (j = 1; j <= jobs; j++)
                    if (start[j] < from[s] && to[s] < end[j]) { inside++; break }
            print inside + 0, longest + 0
        }'
}

# No product here can take under 20 us on a core.
expect 0 "$REGCC" virtual --strict --timed 1000 -- "$REGCC" run two.rcb -i x.npy -o timed.npy --trace trace.json
cmp plain.npy timed.npy
read -r inside longest < <(read_trace trace.json)
[ "$inside" -gt 0 ] || fail "no host step ran during a job"$'\n'"$(cat trace.json)"
[ "$longest" -ge 20000 ] || fail "the longest job took only $longest us"
for driver in --driver-version=0.8.3 --driver=rocket; do
    expect 0 "$REGCC" virtual --strict --timed 10 $driver -- "$REGCC" run two.rcb -i x.npy -o timed.npy --trace trace.json
    cmp plain.npy timed.npy
    has trace.json '"cat":"job"'
done
expect 1 "$REGCC" run two.rcb -i x.npy --trace two.rcb
expect 2 "$REGCC" run two.rcb -i x.npy --trace trace.json --record cases

# A job that fails while others run: nothing waits for ever, and nothing is freed under a job.
expect 0 "$REGCC" virtual --report -- "$REGCC" run two.rcb -i x.npy
jobs=$(grep -oP ' jobs=\K\d+' err)
for job in 1 2 $((jobs / 2)) $((jobs - 1)) "$jobs"; do
    expect 1 timeout 60 "$REGCC" virtual --strict --report --timed 50 --hang-job "$job" -- "$REGCC" run two.rcb -i x.npy
    has err "its job timed out"
    has err "broken=0 left: descriptors=0 buffers=0 mappings=0"
done

for core in 0 1 2; do
    expect 0 "$REGCC" virtual --strict --report -- "$REGCC" run one.rcb -i x.npy -o one.npy --core $core
    cmp plain.npy one.npy
    [ "$(grep -oP 'core\K\d(?==[1-9])' err)" = $core ] || fail "not only core $core ran: $(cat err)"
done
expect 1 "$REGCC" virtual -- "$REGCC" run two.rcb -i x.npy --core 1
has err "--cores 1"
expect 1 "$REGCC" virtual --soc rk3583 -- "$REGCC" run one.rcb -i x.npy --core 2
has err "only cores 0 to 1"
expect 2 "$REGCC" run one.rcb -i x.npy --core 3

expect 0 "$REGCC" virtual --strict --report --timed 5 -- "$REGCC_BUILD/tests/test_overlap" one-core
grep -qP 'core0=([1-9]\d*) core1=\1 core2=\1$' err || fail "three instances did not take a core each: $(cat err)"
expect 0 "$REGCC" virtual --strict --timed 2 --driver-version 0.8.3 -- "$REGCC_BUILD/tests/test_overlap" driver
