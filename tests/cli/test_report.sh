#!/usr/bin/env bash
# inspect --dot and --html, and that names stay text in every form of output.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# The edges of a DOT file with plain names, as sorted "from>to" words. An input or output is named "(name)".
edges() {
    awk -F'"' '/\[label=/ { split($1, id, " "); sub(/\\n.*/, "", $2); name[id[1]] = /ellipse/ ? "(" $2 ")" : $2 }
        / -> / { gsub(/[ ;]/, ""); split($0, ends, "->"); print name[ends[1]] ">" name[ends[2]] }' "$1" |
        LC_ALL=C sort | paste -sd ' '
}

# Scratch is reused along this chain, and reuse must not look like an edge.
cat >chain.rcg <<'END'
input x: f16[96, 256]
weight w: f16[256, 256] = random(1, 0.05)
a = x @ w
b = a @ w
c = b @ w
d = c @ w + a
output y = d @ w
END
expect 0 "$REGCC" compile chain.rcg -o chain.rcb
expect 0 "$REGCC" inspect chain.rcb --dot
edges out >found
[ "$(cat found)" = "(x)>a a>b a>d.1 b>c c>d.1 d.1>y y>(y)" ] || fail "wrong edges: $(cat found)"
expect 2 "$REGCC" inspect chain.rcb --dot --html
has err "choose one of"

cp "$REGCC_SOURCE/tests/samples/odd_names.json" 'gráph "1" <a>.json'
expect 0 "$REGCC" compile 'gráph "1" <a>.json' -o odd.rcb --depfile odd.d
[ "$(cat odd.d)" = 'odd.rcb: gráph\ "1"\ <a>.json' ] || fail "wrong depfile: $(cat odd.d)"

expect 0 "$REGCC" inspect odd.rcb
has out 'in "é" <b>&lt;'
has out "</script><!-- \\N\\"
has out 'out <img> %s'

for form in --json --trace; do
    expect 0 "$REGCC" inspect odd.rcb "$form"
    has out '"</script><!-- \\N\\"'
    has out 'out <img> %s"'
    [ "$form" = --trace ] || has out '"in \"é\" <b>&lt;"'
done

expect 0 "$REGCC" inspect odd.rcb --dot
has out 'label="in \"é\" <b>&amp;lt;\n'
has out 'label="</script><!-- \\N\\\n'
has out 'label="out <img> %s\n'

cp odd.rcb $'<b>\xff.rcb'
expect 0 "$REGCC" inspect ./\<b*.rcb --html -o odd.html
has odd.html '"\u003cb>\\xff.rcb"'
has odd.html '"in \"é\" \u003cb>&lt;"'
has odd.html '"\u003c/script>\u003c!-- \\N\\"'
[ "$(grep -o '</script>' odd.html | wc -l)" = 2 ] || fail "a name ends a script"
! grep -E '<(b|img)>|<!--' odd.html || fail "a name became markup"
! grep -E '(src|href)=|url\(|@import' odd.html || fail "the page loads another file"
