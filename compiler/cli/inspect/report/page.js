// Names come from users' models, so they reach the document only as text nodes.
"use strict";

const HOST = 3, BANKS = 12, NODE_PITCH = 38, EDGE_WIDTH = 60, MOST_TICKS = 7, SLOWEST = 8, MOST_DECADES = 5;
const byId = id => document.getElementById(id);

// The records that report_html.c writes.
function load() {
  const [bundle, ...records] = byId("data").textContent.trim().split("\n").map(line => JSON.parse(line));
  const registers = [], bodies = [], tasks = [], flows = [];
  let flow;
  const readers = {
    title: name => { document.title = `${byId("title").textContent = name} · regcc report`; },
    register: (name, target, offset) => registers.push({name, key: target * 65536 + offset, fields: []}),
    field: (register, name, low, width, signed) => registers[register].fields.push({name, low, width, signed}),
    body: hex => bodies.push(hex),
    task: (body, ...relocations) => tasks.push({body: bodies[body], relocations}),
    entry: () => flows.push(flow = {nodes: [], edges: [], events: [], blocks: []}),
    node: (name, role, operation) =>
      flow.nodes.push({name, role, operation, index: flow.nodes.length, events: [], from: [], to: []}),
    edge(from, to) {
      flow.edges.push({from: flow.nodes[from], to: flow.nodes[to]});
      flow.nodes[from].to.push(flow.nodes[to]);
      flow.nodes[to].from.push(flow.nodes[from]);
    },
    event(kind, track, index, start, end, node) {
      const event = {kind, track, index, start, end};
      flow.events.push(event);
      if (kind === "task" || kind === "step") (event.node = flow.nodes[node]).events.push(event);
    },
    block: (node, buffer, low, high, start, end) =>
      flow.blocks.push({node: flow.nodes[node], buffer, low, high, start, end}),
  };
  for (const [kind, ...values] of records) readers[kind](...values);
  return {bundle, tasks, flows, registers: new Map(registers.map(register => [register.key, register]))};
}

const {bundle, tasks, flows, registers} = load();
let entry, flow, view, drag;

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function svg(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  return element;
}

const time = us => us < 10000 ? `${us.toFixed(1)} µs` : `${(us / 1000).toFixed(2)} ms`;
const size = bytes => bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
const place = track => track === HOST ? "host" : `core ${track}`;
const colour = node => node.role === "compute" ? `hsl(${node.index * 137.5 % 360} 52% 58%)` : "#5c6875";

const nameOf = node => html("bdi", {}, node.name);

function links(nodes) {
  const link = node => html("button", {className: "name", title: node.name, onclick: () => zoomTo(node)}, nameOf(node));
  return nodes.length && html("div", {}, ...nodes.map(link));
}

function table(rows, id = "facts") {
  const filled = rows.filter(([, value]) => value);
  return html("table", {id}, ...filled.map(([key, value]) => html("tr", {}, html("th", {}, key), html("td", {}, value))));
}

function decodeFields(register, value) {
  let reserved = value;
  const fields = register.fields.map(({name, low, width, signed}) => {
    const top = value << (32 - low - width);
    reserved &= ~(-1 >>> (32 - width) << low);
    return [name, signed ? top >> (32 - width) : top >>> (32 - width)];
  });
  return [...fields, ["reserved", reserved >>> 0]].filter(([, bits]) => bits).map(pair => pair.join("=")).join(" ") || "0";
}

// A word is 4 hex digits of target, 8 of value and 4 of offset.
function decode({body, relocations}) {
  return (body.match(/.{16}/g) ?? []).map((word, index) => {
    const register = registers.get(parseInt(word.slice(0, 4) + word.slice(12), 16));
    if (!register) return [word, "no register"];
    const relocation = relocations.find(([at]) => at === index), value = word.slice(4, 12);
    if (!relocation) return [register.name, decodeFields(register, parseInt(value, 16))];
    const [, writes, buffer, offset, extent] = relocation;
    return [register.name, `buffer${buffer}+${offset}, ${writes ? "writes" : "reads"} within ${extent} bytes`];
  });
}

function showDetails(marked, ...details) {
  for (const element of document.querySelectorAll(".on")) element.classList.remove("on");
  for (const item of marked) item.element.classList.add("on");
  byId("details").replaceChildren(...details);
  byId("details").scrollTop = 0;
}

function select(node, marks, ...details) {
  showDetails([node, ...flow.edges.filter(edge => edge.from === node || edge.to === node), ...marks], ...details);
  node.element.scrollIntoView({block: "nearest"});
}

function showOverview() {
  const slowest = flow.nodes.filter(node => node.note).sort((a, b) => b.note.modelled_us - a.note.modelled_us).slice(0, SLOWEST);
  showDetails([], html("h2", {}, "Slowest nodes"), table(slowest.map(node => [time(node.note.modelled_us), links([node])]), "slowest"),
    byId("guide").content.cloneNode(true));
  setView(0, Infinity);
}

function describeTile({conv, layouts, m, k, n, first_row, first_col}) {
  const by = sizes => sizes.filter(Boolean).join(" × ");
  const at = layouts === "map>map" ? `at pixel ${first_row}, channel ${first_col}` : `at row ${first_row}, column ${first_col}`;
  if (!conv) return [["tile", `${by([m, k, n])} ${at}`]];
  return [["tile", `${by(conv.input)} to ${by(conv.output)} ${at}`],
    ["window", `${by(conv.kernel)}, stride ${by(conv.stride)}, dilation ${by(conv.dilation)}`],
    ["padding", `${conv.pad[0]} above, ${conv.pad[1]} on the left`]];
}

function showEvent(event) {
  const {facts, node} = event;
  const rows = [["node", links([node])], ["operation", facts.operation],
    ["modelled", `${time(event.end - event.start)}, from ${time(event.start)}`]];
  if (event.kind === "step") {
    rows.push(["shape", facts.shape.join(" × ")], ["computes", facts.nodes], ["on the host", facts.reason]);
    return select(node, [event], html("h2", {}, "Host step"), table(rows));
  }
  const banks = (count, reused) => count && `${count}${reused ? ", reused" : ""}`;
  rows.push(...describeTile(facts),
    ["types", `${facts.in_dtype} to ${facts.out_dtype}, ${facts.layouts}`],
    ["data banks", banks(facts.data_banks, facts.data_reuse)],
    ["weight banks", banks(facts.weight_banks, facts.weight_reuse)], ["recipes", facts.recipes],
    ["grade", `${facts.grade}: ${facts.grade === "measured" ? "others have" : "nobody has"} run its kind on silicon`]);
  select(node, [event], html("h2", {}, `Task ${event.index} on ${place(event.track)}`), table(rows),
    html("h2", {}, "Registers ", html("small", {}, "fields that are not 0")), table(decode(tasks[event.index]), "registers"));
}

function showNode(node, block) {
  const {note} = node;
  const rows = [[node.role === "compute" ? "operation" : node.role, node.operation],
    ["reads", links(node.from)], ["read by", links(node.to)]];
  if (note) rows.push(["modelled", `${time(note.modelled_us)}, bound by ${note.bound}`], ["plan", note.plan], ["on the host", note.reason]);
  if (block) rows.push(["block", `buffer${block.buffer}+${block.low}, ${size(block.high - block.low)}`]);
  const buttons = node.events.map(event => html("button", {onclick: () => showEvent(event)}, `${event.kind} ${event.index}`));
  select(node, block ? [block] : node.events, html("h2", {}, node.name), table(rows), html("p", {}, ...buttons));
}

// Ticks are 1, 2 or 5 times a power of ten apart, with as many decimals as tell them apart.
function drawAxis() {
  const power = 10 ** Math.floor(Math.log10(view.span / MOST_TICKS));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(gap => view.span / gap <= MOST_TICKS);
  const [unit, us] = step >= 500 ? ["ms", 1000] : ["µs", 1];
  const ticks = [];
  for (let i = Math.ceil(view.start / step); i * step < view.start + 0.93 * view.span; i++) {
    ticks.push(html("span", {}, `${(i * step / us).toFixed(step < us ? 1 : 0)} ${unit}`));
    ticks.at(-1).style.left = `${(i * step - view.start) / view.span * 100}%`;
  }
  byId("axis").replaceChildren(...ticks);
}

function setView(start, span) {
  const whole = entry.modelled_us || 1;
  span = Math.min(Math.max(span, 1), whole);
  view = {start: Math.min(Math.max(start, 0), whole - span), span};
  for (const lane of document.querySelectorAll(".row > svg")) lane.setAttribute("viewBox", `${view.start} 0 ${span} 1`);
  drawAxis();
}

function zoomTo(node) {
  showNode(node);
  if (!node.events.length) return;
  const start = node.events[0].start, span = node.events.reduce((end, event) => Math.max(end, event.end), 0) - start;
  setView(start - span, 3 * span);
}

// Every lane has microseconds for x and 0 to 1 for y, so a zoom changes only its viewBox.
function addLane(parent, label) {
  const row = byId(parent).appendChild(html("div", {className: "row"}, html("span", {}, label)));
  const lane = svg(row, "svg", {preserveAspectRatio: "none"});
  lane.onwheel = wheel => {
    wheel.preventDefault();
    const box = lane.getBoundingClientRect(), at = (wheel.clientX - box.left) / box.width;
    // A mouse turns by notches of about 100 pixels, and a touchpad sends many small steps.
    const notches = Math.max(-1, Math.min(wheel.deltaMode ? wheel.deltaY : wheel.deltaY / 100, 1));
    const span = Math.max(view.span * 1.3 ** notches, 1);
    setView(view.start + (view.span - span) * at + wheel.deltaX / box.width * span, span);
  };
  lane.onpointerdown = pointer => { drag = {x: pointer.clientX, start: view.start, moved: false}; };
  lane.onpointermove = pointer => {
    if (!pointer.buttons || !drag) return;
    drag.moved ||= Math.abs(pointer.clientX - drag.x) > 3;
    if (drag.moved) setView(drag.start - (pointer.clientX - drag.x) / lane.clientWidth * view.span, view.span);
  };
  return lane;
}

function addBar(lane, {start, end, node, kind}, low, high, show) {
  const bar = svg(lane, "rect", {x: start, width: end - start, y: 1 - high, height: high - low});
  svg(bar, "title").textContent = `${node ? node.name : kind}: ${time(end - start)} modelled`;
  if (show) bar.onclick = () => drag?.moved || show();
  return bar;
}

function drawBanks(lane, event) {
  const {data_banks: data, weight_banks: weights, data_reuse, weight_reuse} = event.facts;
  for (const [name, first, count, reused] of [["data", 0, data, data_reuse], ["weights", data, weights, weight_reuse]]) {
    if (!count) continue;
    const bar = addBar(lane, event, first / BANKS, (first + count) / BANKS, () => showEvent(event));
    bar.setAttribute("class", reused ? `${name} reused` : name);
  }
}

function drawTimeline() {
  const lanes = [0, 1, 2, HOST].map(track => addLane("timeline", place(track)));
  const bankLanes = [0, 1, 2].map(track => addLane("banks", `${place(track)}\n${BANKS} banks`));
  const taskFacts = new Map(entry.schedule.flatMap(stage => stage.jobs).flatMap(job => job.tasks).map(task => [task.index, task]));
  const stepFacts = entry.schedule.flatMap(stage => stage.host_steps);
  let steps = 0;
  for (const event of flow.events) {
    if (event.kind === "sync" || event.kind === "submit") addBar(lanes[event.track], event, 0.3, 0.7);
    if (!event.node) continue;
    event.facts = event.kind === "task" ? taskFacts.get(event.index) : stepFacts[steps++];
    event.element = addBar(lanes[event.track], event, 0, 1, () => showEvent(event));
    event.element.style.fill = colour(event.node);
    event.element.id = `${event.kind}-${event.index}`;
    if (event.kind === "task") drawBanks(bankLanes[event.track], event);
  }
}

function drawScratch() {
  bundle.buffers.forEach(({kind}, buffer) => {
    const blocks = flow.blocks.filter(block => block.buffer === buffer);
    if (!kind.endsWith("scratch") || !blocks.length) return;
    const top = blocks.reduce((most, block) => Math.max(most, block.high), 1);
    const lane = addLane("scratch", `${kind === "scratch" ? "device" : "host"}\n${size(top)}`);
    lane.parentNode.style.flexGrow = top;
    for (const block of blocks) {
      block.element = addBar(lane, block, block.low / top, block.high / top, () => showNode(block.node, block));
      block.element.style.fill = colour(block.node);
    }
  });
}

const percent = share => `${+(100 * share).toPrecision(3)}%`;
const BASES = {samples: "against the float graph, on the samples", estimate: "its own, estimated",
  check: "against the reference, in one check", rounding: "what its rounding lost, in one check"};

function showLayer(layer) {
  const node = flow.nodes.find(({name}) => name === layer.name);
  showDetails([layer], html("h2", {}, layer.name), table([["type", layer.int8 ? "int8" : "fp16"],
    ["error", `${percent(layer.error)}, ${BASES[layer.basis]}`],
    ["cost", layer.cost && `${percent(layer.cost)} of error in the outputs, if it alone is in int8`],
    ["saturated", layer.saturated && `${percent(layer.saturated)} of its values`], ["node", node && links([node])]]));
}

// The axis is logarithmic, over whole decades.
function drawErrors() {
  const layers = bundle.layer_errors;
  byId("damage").hidden = !layers.length;
  if (!layers.length) return;
  const powers = layers.filter(({error}) => error).map(({error}) => Math.log10(error));
  const top = Math.ceil(Math.min(powers.reduce((a, b) => Math.max(a, b), -6), 1));
  const bottom = Math.max(Math.floor(powers.reduce((a, b) => Math.min(a, b), top - 0.5) - 0.1), top - MOST_DECADES);
  const height = power => `${100 * Math.min(Math.max((power - bottom) / (top - bottom), 0), 1)}%`;
  byId("basis").textContent = BASES[layers[0].basis];
  for (let power = bottom; power <= top; power++)
    byId("decades").appendChild(html("span", {}, percent(10 ** power))).style.bottom = height(power);
  for (const layer of layers) {
    const bar = html("span", {className: layer.int8 ? "int8" : "float"});
    bar.style.height = height(Math.log10(layer.error));
    layer.element = html("button", {title: `${layer.name}: ${percent(layer.error)}`, onclick: () => showLayer(layer)}, bar);
    byId("errors").append(layer.element);
  }
}

function drawGraph() {
  const notes = new Map(entry.nodes.map(note => [note.name, note]));
  for (const node of flow.nodes) {
    node.note = node.role === "compute" && notes.get(node.name);
    const where = new Set(node.events.map(event => event.kind === "task" ? "NPU" : "host"));
    node.element = html("button", {title: node.name, onclick: () => showNode(node), ondblclick: () => zoomTo(node)},
      html("span", {className: "name"}, nameOf(node)), html("small", {}, `${[...where].join(" + ") || node.role} · ${node.operation}`));
    node.element.style.borderColor = colour(node);
    byId("nodes").append(node.element);
  }
  byId("edges").style.height = `${flow.nodes.length * NODE_PITCH}px`;
  for (const edge of flow.edges) {
    const from = edge.from.index * NODE_PITCH + 23, to = edge.to.index * NODE_PITCH + 11;
    const bend = EDGE_WIDTH - Math.min(75, 14 + 16 * Math.log2(Math.abs(edge.to.index - edge.from.index)));
    edge.element = svg(byId("edges"), "path",
      {d: `M${EDGE_WIDTH} ${from}C${bend} ${from} ${bend} ${to} ${EDGE_WIDTH} ${to}m-5 -3l5 3l-5 3`});
  }
}

// A node that the host computes along with others has no row of its own, so its name finds their step.
function findNodes() {
  const text = byId("find").value.trim().toLowerCase();
  const words = node => [node.name, node.operation, ...node.events.flatMap(({facts}) => [facts.operation, facts.nodes ?? ""])];
  const found = new Set(flow.nodes.filter(node => words(node).some(word => word.toLowerCase().includes(text))));
  for (const node of flow.nodes) node.element.classList.toggle("unmatched", !found.has(node));
  byId("matches").textContent = text && `${found.size} found`;
  return [...found];
}

function showEntry(index) {
  entry = bundle.entries[index];
  flow = flows[index];
  for (const id of ["nodes", "edges", "timeline", "banks", "scratch"]) byId(id).replaceChildren();
  byId("summary").textContent = `${time(entry.modelled_us)} modelled · stages: ${entry.stages} · tasks: ${entry.tasks} · ` +
    `host steps: ${entry.host_steps} · scratch: ${size(entry.scratch_bytes)} · weights: ${size(bundle.weight_bytes)}` +
    (entry.int8_macs ? ` · MACs in int8: ${Math.floor(100 * entry.int8_macs / entry.macs)}%` : "");
  drawGraph();
  drawTimeline();
  drawScratch();
  findNodes();
  showOverview();
}

byId("entry").append(...bundle.entries.map(({name}) => html("option", {}, name)));
byId("entry").onchange = ({target}) => showEntry(target.selectedIndex);
byId("reset").onclick = showOverview;
byId("find").oninput = () => findNodes()[0]?.element.scrollIntoView({block: "nearest"});
byId("find").onkeydown = ({key}) => {
  if (key !== "Enter") return;
  const found = findNodes(), current = flow.nodes.findIndex(node => node.element.classList.contains("on"));
  if (found.length) zoomTo(found.find(node => node.index > current) ?? found[0]);
};
drawErrors();
showEntry(0);
