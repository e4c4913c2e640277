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

click() {
    local element
    element=$(post /element "$(jq -n --arg value "$1" '{using: "css selector", $value}')" | jq -r '.[]')
    post "/element/$element/click" '{}' >/dev/null
}

# open_report GRAPH [OPTION..]
open_report() {
    build/regcc compile "$@" -o "$work/model.rcb" >/dev/null
    build/regcc inspect "$work/model.rcb" --html -o "$work/$(basename "$1").html"
    post /url "{\"url\": \"file://$work/$(basename "$1").html\"}" >/dev/null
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

open_report tests/samples/odd_names.json
names=$(jq -r '.inputs[].name, .nodes[].output' tests/samples/odd_names.json | sort -u)
same "the names in the graph" "$names" \
    "$(evaluate '[...document.querySelectorAll("#nodes span")].map(name => name.textContent).join("\n")' | sort -u)"
check_task 0
click '#nodes button'
same "markup from names" 0 "$(evaluate 'document.querySelectorAll("b, img").length')"
same "the browser's errors" '[]' "$(post /se/log '{"type": "browser"}')"
same "the names that Graphviz draws" "$names" "$(build/regcc inspect "$work/model.rcb" --dot | dot -Tjson |
    jq -r '.objects[] | select(.shape) | [._ldraw_[].text // empty][0]' | sort -u)"

cd "$work"
mock_checkout "$OLDPWD/build"
doc_commands report
