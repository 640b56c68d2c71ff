// Draws the compiled graph, folded by module. dagre lays out each open module by itself, from the innermost on.

const data = JSON.parse(document.getElementById("graph-data").textContent);
const [frame, searchBox, matches, colourChoice, legend] =
    ["graph", "graph-search", "graph-matches", "graph-colour", "graph-legend"].map(id => document.getElementById(id));
const precisionColours = {
  "8 bits": "#b7ebc6", "16 bits": "#b6dcfe", "fp16": "#ffe2a8", "integers": "#e6e6e6", "CPU": "#ffb3ad",
};
const padding = 12;
const headerHeight = 26;
let isFitted = false;

/** An ONNX name has slashes. An index stays with the name of its list, as in "layers.3". */
function pathOf(module) {
  return (module.includes("/") ? module.split("/").slice(0, -1) : module.split(/\.(?!\d)/)).filter(part => part);
}

function newModule(name, parent) {
  return {name, parent, children: [], byName: new Map(), edges: new Map(), ms: 0, noise: 0, precisions: {}};
}

function* lineage(item) {
  for (; item; item = item.parent) yield item;
}

function moduleAt(path, isAdded) {
  let module = root;
  for (const name of path) {
    if (!module.byName.has(name)) {
      if (!isAdded) break;
      module.byName.set(name, newModule(name, module));
      module.children.push(module.byName.get(name));
    }
    module = module.byName.get(name);
  }
  return module;
}

/** A module with one child gives that child its place and its name. */
function withoutWrappers(item) {
  if (!item.children) return item;
  item.children = item.children.map(withoutWrappers);
  if (item.children.length > 1 || item === root) return item;
  const [child] = item.children;
  return Object.assign(child, {parent: item.parent, noise: item.noise, name: [item.name, child.name].filter(Boolean).join(".")});
}

const root = newModule("", null);
const leaves = data.nodes.map(node => {
  const leaf = {...node, name: "", parent: moduleAt(pathOf(node.module), true), noise: 0, precisions: {}, ms: 0};
  leaf.parent.children.push(leaf);
  for (const item of lineage(leaf)) {
    item.ms += node.ms;
    item.precisions[node.precision] = (item.precisions[node.precision] ?? 0) + node.ms + 1e-9;
  }
  return leaf;
});
const leavesByTensor = new Map(leaves.map(leaf => [leaf.tensor, leaf]));
for (const {tensor, module, share} of data.noises) {
  const leaf = leavesByTensor.get(tensor);
  for (const item of lineage(leaf?.module === module ? leaf : moduleAt(pathOf(module), false))) item.noise += share;
}
withoutWrappers(root);

// An edge belongs to the innermost module that holds both of its ends.
for (const leaf of leaves) {
  const readers = [...lineage(leaf)];
  for (const source of leaf.sources) {
    const writer = [...lineage(leaves[source])].find(item => readers.includes(item.parent));
    const {children, edges} = writer.parent;
    const reader = readers[readers.indexOf(writer.parent) - 1];
    const ends = [writer, reader].map(item => String(children.indexOf(item)));
    edges.set(ends.join(" "), ends);
  }
}

function textsOf(item) {
  const figures = [`${item.ms.toFixed(3)} ms`];
  if (item.noise > 0) figures.push(`${(-10 * Math.log10(item.noise)).toFixed(1)} dB`);
  if (item.children) return [`${item.isOpen ? "▾" : "▸"} ${item.name}`, figures.join(", ")];
  return [item.name ? `${item.op}: ${item.name}` : item.op, [item.shape, ...figures].join(", ")];
}

function layOut(item) {
  const [title, detail] = textsOf(item);
  const textWidth = Math.max(title.length * 7.4, detail.length * 6) + 2 * padding;
  if (!item.isOpen) return Object.assign(item, {width: textWidth, height: 40});
  const nodes = item.children.map(layOut).map(({width, height}, index) => ({v: String(index), width, height}));
  const edges = [...item.edges.values()].map(([v, w]) => ({v, w, minlen: 1, weight: 1, width: 0, height: 0}));
  dagre.layout(nodes, edges, {nodesep: 16, ranksep: 22, rankdir: "TB"}, {});

  const corners = nodes.flatMap(({x, y, width, height}) =>
    [{x: x - width / 2, y: y - height / 2}, {x: x + width / 2, y: y + height / 2}]);
  const points = [...corners, ...edges.flatMap(edge => edge.points)];
  const bound = (pick, axis) => points.reduce((best, point) => pick(best, point[axis]), points[0][axis]);
  const dx = padding - bound(Math.min, "x");
  const dy = (item === root ? padding : headerHeight) - bound(Math.min, "y");
  nodes.forEach((node, index) => Object.assign(item.children[index], {x: corners[2 * index].x + dx, y: corners[2 * index].y + dy}));
  item.paths = edges.map(edge => "M" + edge.points.map(({x, y}) => `${x + dx},${y + dy}`).join("L"));
  const width = Math.max(bound(Math.max, "x") + dx + padding, textWidth + detail.length * 6);
  return Object.assign(item, {width, height: bound(Math.max, "y") + dy + padding});
}

function* visibleBoxes(item) {
  if (!item.isOpen) return yield item;
  for (const child of item.children) yield* visibleBoxes(child);
}

const heat = share => `hsl(18 95% ${100 - 38 * Math.sqrt(share)}%)`;

/** A closed module has the precision in which it spends most time. Time and error are relative to the worst box. */
function colourScale() {
  if (colourChoice.value === "precision") {
    const mainPrecision = item => Object.entries(item.precisions).sort((a, b) => b[1] - a[1])[0][0];
    return {keys: Object.entries(precisionColours), of: item => precisionColours[mainPrecision(item)]};
  }
  const figure = colourChoice.value === "time" ? "ms" : "noise";
  const most = [...visibleBoxes(root)].reduce((best, item) => Math.max(best, item[figure]), 1e-30);
  return {keys: [["none", heat(0)], ["some", heat(0.25)], ["most", heat(1)]], of: item => heat(item[figure] / most)};
}

function add(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text) element.textContent = text;
  return element;
}

function drawItem(item, parent, scale) {
  const kinds = [item.children && "module", item.isOpen && "open", item.isFound && !item.isOpen && "found"];
  const group = add(parent, "g", {class: kinds.filter(Boolean).join(" "), transform: `translate(${item.x} ${item.y})`});
  const box = add(group, "rect", {width: item.width, height: item.height, rx: item.children ? 2 : 9});
  if (!item.isOpen) box.setAttribute("fill", scale.of(item));
  add(box, "title", {}, item.children ? item.name : `${item.module}\ntensor ${item.tensor}, ${item.precision}`);
  const [title, detail] = textsOf(item);
  add(group, "text", {x: padding, y: 17, class: "name"}, title);
  add(group, "text", item.isOpen ? {x: item.width - padding, y: 17, "text-anchor": "end"} : {x: padding, y: 32}, detail);
  item.element = group;
  if (item.children) box.addEventListener("click", () => toggle(item));
  if (item.isOpen) drawInside(item, group, scale);
}

function drawInside(module, group, scale) {
  for (const path of module.paths) add(group, "path", {d: path});
  for (const child of module.children) drawItem(child, group, scale);
}

function draw() {
  const {width, height} = layOut(root);
  frame.innerHTML = `<svg><marker id="arrow" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6"
      orient="auto"><polygon points="0,0 6,3 0,6" fill="#59636e"/></marker></svg>`;
  const svg = frame.firstChild;
  const zoom = isFitted ? Math.min(frame.clientWidth / width, frame.clientHeight / height, 1) : 1;
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.setAttribute("width", Math.floor(width * zoom));
  svg.setAttribute("height", Math.floor(height * zoom));
  const scale = colourScale();
  drawInside(root, svg, scale);
  legend.replaceChildren();
  for (const [name, colour] of scale.keys) add(legend, "span", {style: `background: ${colour}`}, name);
}

/** The clicked module stays where it is on the screen. */
function toggle(module) {
  const before = module.element.getBoundingClientRect();
  module.isOpen = !module.isOpen;
  draw();
  const after = module.element.getBoundingClientRect();
  frame.scrollBy(after.left - before.left, after.top - before.top);
}

function* allItems(item) {
  yield item;
  for (const child of item.children ?? []) yield* allItems(child);
}

/** Closes all modules but those that hold nearly the whole model. */
function fold() {
  for (const item of allItems(root)) item.isOpen = item === root || (item.children && item.ms > 0.6 * root.ms);
}

/** Marks every box that holds a match, and opens the modules around one. Enter goes on to the next match. */
let matchNumber = 0;
function find(isNext) {
  const query = searchBox.value.trim().toLowerCase();
  const found = leaves.filter(leaf => query && `${leaf.module} ${leaf.op} ${leaf.tensor}`.toLowerCase().includes(query));
  for (const item of allItems(root)) item.isFound = false;
  for (const item of found.flatMap(leaf => [...lineage(leaf)])) item.isFound = true;
  matchNumber = isNext && found.length > 0 ? (matchNumber + 1) % found.length : 0;
  matches.textContent = found.length > 0 ? `${matchNumber + 1} of ${found.length}` : (query ? "no match" : "");
  const match = found[matchNumber];
  fold();
  for (const module of lineage(match?.parent)) module.isOpen = true;
  draw();
  if (!match) return;
  const [box, view] = [match.element, frame].map(element => element.getBoundingClientRect());
  frame.scrollBy(box.left - view.left - view.width / 2 + box.width / 2, box.top - view.top - view.height / 2);
}

searchBox.addEventListener("input", () => find(false));
searchBox.addEventListener("keydown", event => event.key === "Enter" && find(true));
colourChoice.addEventListener("change", draw);
colourChoice.options[2].disabled = data.noises.length === 0;
document.getElementById("graph-fold").addEventListener("click", () => {
  fold();
  draw();
});
document.getElementById("graph-fit").addEventListener("click", event => {
  isFitted = !isFitted;
  event.target.textContent = isFitted ? "Full size" : "Fit";
  draw();
});
fold();
draw();
