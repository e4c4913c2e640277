#!/usr/bin/env bash
# The page of `inspect --html` in headless Chromium, driven over WebDriver, and `--dot` in Graphviz.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages "${BUILD_PACKAGES[@]}" "${REPORT_PACKAGES[@]}"
build_targets regcc classifier-train classifier-score

work=$(mktemp -d)
chromedriver --port=0 >"$work/driver.log" &
driver=$!
url=
finish() {
    [[ $url != */session/* ]] || curl -s --noproxy '*' -X DELETE "$url" >/dev/null || true
    kill "$driver"
    rm -rf "$work"
}
trap finish EXIT

# post PATH JSON: prints the answer's value.
post() {
    curl -sS --noproxy '*' --max-time 60 -d "$2" "$url$1" |
        jq -r '.value | if type == "object" and .error then error(.message) else . end'
}

evaluate() {
    post /execute/sync "$(jq -n --arg code "return $1" '{script: $code, args: []}')"
}

# element SELECTOR: prints WebDriver's reference to it.
element() {
    post /element "$(jq -n --arg value "$1" '{using: "css selector", $value}')"
}

click() {
    post "/element/$(element "$1" | jq -r '.[]')/click" '{}' >/dev/null
}

# search KEYS: replaces the text of the search box. \ue007 is Enter.
search() {
    local box
    box=/element/$(element '#find' | jq -r '.[]')
    post "$box/clear" '{}' >/dev/null
    post "$box/value" "{\"text\": \"$1\"}" >/dev/null
}

# act DEVICE SELECTOR ACTIONS: a jq list of a wheel's or a pointer's actions, in which $origin is the element's middle.
act() {
    post /actions "$(jq -n --arg type "$1" --argjson origin "$(element "$2")" \
        "{actions: [{\$type, id: \$type, actions: $3}]}")" >/dev/null
    post /execute/async '{"script": "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))", "args": []}' >/dev/null
}

# on_screen SELECTOR: a bar's left edge from the middle of its lane, its width and the lane's, in pixels.
on_screen() {
    evaluate "(bar => [bar.getBoundingClientRect(), bar.parentNode.getBoundingClientRect()])(document.querySelector('$1'))" |
        jq -c '{left: (.[0].left - .[1].left - .[1].width / 2), width: .[0].width, lane: .[1].width}'
}

# moved WHAT BEFORE AFTER ZOOM SHIFT: to within two pixels.
moved() {
    same "$1" true "$(jq -n --argjson a "$2" --argjson b "$3" \
        "[\$a.left * $4 + $5 - \$b.left, \$a.width * $4 - \$b.width] | if map(fabs) | max < 2 then true else . end")"
}

selected() {
    evaluate 'document.querySelector("#nodes .on span")?.textContent ?? "nothing"'
}

# open_bundle PAGE
open_bundle() {
    build/regcc inspect "$work/model.rcb" --html -o "$work/$1.html"
    post /url "{\"url\": \"file://$work/$1.html\"}" >/dev/null
}

# open_report GRAPH [OPTION..]
open_report() {
    build/regcc compile "$@" -o "$work/model.rcb" >/dev/null
    open_bundle "$(basename "$1")"
}

# same WHAT EXPECTED GOT
same() {
    [ -n "$2" ] && diff <(echo "$2") <(echo "$3") && echo "ok: $1" && return
    echo "error: the report is wrong in $1" >&2
    exit 1
}

# The registers of a task as disasm decodes them, without the trailer.
disassembled() {
    build/regcc disasm "$work/model.rcb" | sed -n "/^# task $1:/,/^\$/s/^[0-9a-f]*  # //p" | head -n -4 |
        tr -s ' ' | sed 's/ $//' | while read -r line; do
        while [[ $line =~ =(0x[0-9a-f]+) ]]; do line=${line/"${BASH_REMATCH[1]}"/$((BASH_REMATCH[1]))}; done
        echo "$line"
    done
}

check_task() {
    click "#task-$1"
    same "the registers of task $1" "$(disassembled "$1")" "$(evaluate '[...byId("registers").rows].map(row =>
        [...row.cells].map(cell => cell.textContent).join(" ")).join("\n")')"
}

for _ in {1..100}; do
    port=$(sed -n 's/.*started successfully on port \([0-9]*\).*/\1/p' "$work/driver.log")
    [ -z "$port" ] || break
    sleep 0.2
done
url=http://127.0.0.1:${port:?chromedriver did not start}
# Chromium's sandbox does not start as root, which CI may be.
url+=/session/$(post /session '{"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args":
    ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1400,800"]}}}}' | jq -r .sessionId)

open_report examples/ffn.rcg -D M=32,128
tasks() { build/regcc inspect "$work/model.rcb" --json | jq "[.entries[$1].schedule[].jobs[].tasks[].index] | $2"; }
check_task "$(tasks 0 first)"
click '#entry option:last-child'
check_task "$(tasks 1 last)"
same "the count of tasks" "$(tasks 1 length)" "$(evaluate 'document.querySelectorAll("[id^=task-]").length')"
same "scratch and banks" true "$(evaluate '["#scratch rect", "#banks .weights"].every(s => document.querySelector(s))')"

bar=#task-$(tasks 1 first)
whole=$(on_screen "$bar")
# shellcheck disable=SC2016
act wheel '#timeline svg' '[range(3) | {type: "scroll", $origin, x: 0, y: 0, deltaX: 0, deltaY: -120}]'
zoomed=$(on_screen "$bar")
moved "zooming about the pointer" "$whole" "$zoomed" '1.3 * 1.3 * 1.3' 0
details=$(evaluate 'byId("details").textContent')
# shellcheck disable=SC2016
act pointer '#timeline svg' '[{type: "pointerMove", $origin, x: 0, y: 0}, {type: "pointerDown", button: 0},
    {type: "pointerMove", $origin, x: 60, y: 0}, {type: "pointerUp", button: 0}]'
moved "panning" "$zoomed" "$(on_screen "$bar")" 1 60
same "that a drag is no click" "$details" "$(evaluate 'byId("details").textContent')"
same "the charts' shared axis" 1 \
    "$(evaluate 'new Set([...document.querySelectorAll(".row > svg")].map(lane => lane.getAttribute("viewBox"))).size')"
click '#reset'
moved "the overview" "$whole" "$(on_screen "$bar")" 1 0

click '#slowest button'
same "the slowest node" "$(build/regcc inspect "$work/model.rcb" --json | jq -r '.entries[1].nodes | max_by(.modelled_us).name')" "$(selected)"

cat >"$work/layers.rcg" <<'END'
input x: f16[64, 256]
weight w: f16[256, 256] = random(1, 0.05)
first_layer = x @ w
weights = softmax(first_layer)
other = weights @ w
last_layer = other @ w
output y = softmax(last_layer @ w) @ w
END
open_report "$work/layers.rcg"
search 'LAYER\ue007'
same "the first match" "first_layer, 2 found" "$(selected), $(evaluate 'byId("matches").textContent')"
search 'layer\ue007'
same "the next match" last_layer "$(selected)"
same "that a match fills the middle third" true "$(on_screen '#timeline .on' | jq '.left + .lane / 6 | fabs < 3')"
search 'layer\ue007'
same "the match after the last" first_layer "$(selected)"
search 'softmax\ue007'
same "a match by op" weights "$(selected)"
search 'absent\ue007'
same "no match" "weights, 0 found" "$(selected), $(evaluate 'byId("matches").textContent')"

open_report examples/convnet.rcg
depthwise=$(build/regcc inspect "$work/model.rcb" --json |
    jq '[.entries[0].schedule[].jobs[].tasks[] | select(.operation | startswith("conv_dw"))][0].index')
evaluate "byId('task-$depthwise').onclick()" >/dev/null
same "a convolution's window" "3 × 3, stride 1 × 1, dilation 1 × 1" \
    "$(evaluate '[...byId("facts").rows].find(row => row.cells[0].textContent === "window").cells[1].textContent')"
same "a plot with no figures" true "$(evaluate 'byId("damage").hidden')"

build/regcc check examples/convnet.rcg --device sim --layers -o "$work/model.rcb" >/dev/null
open_bundle checked
errors=$(build/regcc inspect "$work/model.rcb" --json | jq -c .layer_errors)
same "the layers by the heights of their bars" "$(jq -r 'sort_by(.error)[].name' <<<"$errors")" "$(evaluate '[...byId("errors").children]
    .sort((a, b) => a.firstChild.getBoundingClientRect().height - b.firstChild.getBoundingClientRect().height)
    .map(bar => bar.title.split(":")[0]).join("\n")')"
click '#errors button:last-child'
same "the layer that was clicked" "$(jq -r 'last.name' <<<"$errors")" "$(evaluate 'byId("details").firstChild.textContent')"

open_report tests/samples/odd_names.json
names=$(jq -r '.inputs[].name, .nodes[].output' tests/samples/odd_names.json | sort -u)
same "the names in the graph" "$names" \
    "$(evaluate '[...document.querySelectorAll("#nodes span")].map(name => name.textContent).join("\n")' | sort -u)"
check_task 0
click '#nodes button'
same "markup from names" 0 "$(evaluate 'document.querySelectorAll("b, img").length')"
same "the title" "model.rcb · regcc report" "$(evaluate document.title)"
same "the browser's errors" '[]' "$(post /se/log '{"type": "browser"}')"
same "the names that Graphviz draws" "$names" "$(build/regcc inspect "$work/model.rcb" --dot | dot -Tjson |
    jq -r '.objects[] | select(.shape) | [._ldraw_[].text // empty][0]' | sort -u)"

cd "$work"
mock_checkout "$OLDPWD/build"
doc_commands report
