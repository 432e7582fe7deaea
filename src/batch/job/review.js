"use strict";
// The documents follow this script, as data. Their text reaches the page only through text nodes.

const PAGE = 200;
const STATUSES = { failed: "Failed", unsupported: "Without evidence", warned: "Other warnings", fine: "No warnings" };
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const $ = (id) => document.getElementById(id);
let outline, documents, matches, current, isSaved = true;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A value is held as a tree whose keys and leaves are JSON text, so numbers keep their digits and keys their order.
const parse = (json) => JSON.parse(json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|[\w.+-]+/g, (token) => JSON.stringify(token)));

function spell(tree) {
  if (typeof tree === "string") return tree;
  if (Array.isArray(tree)) return `[${tree.map(spell).join(", ")}]`;
  const members = Object.entries(tree).filter(([, member]) => member !== undefined);
  return `{${members.map(([key, member]) => `${key}: ${spell(member)}`).join(", ")}}`;
}

const shown = (json) => (json === undefined || json === "null" ? "" : json[0] === '"' ? JSON.parse(json) : json);

function blank(shape) {
  if (shape.kind === "list") return [];
  if (shape.kind !== "record") return "null";
  const required = shape.fields.filter(([, isRequired]) => isRequired);
  return Object.fromEntries(required.map(([name, , field]) => [JSON.stringify(name), blank(field)]));
}

function statusOf({ ok, doubts = {} }) {
  if (!ok) return "failed";
  const kinds = Object.values(doubts).flat();
  return kinds.includes("no_evidence") ? "unsupported" : kinds.length ? "warned" : "fine";
}

function filter() {
  const [status, words] = [$("status").value, $("search").value.toLowerCase()];
  const hasStatus = (item) => !status || status === item.status || status === (item.isChecked ? "checked" : "unchecked");
  const searched = (item) => (item.searched ??= [item.id, item.text, item.value, item.error?.detail, ...item.warnings].join("\n").toLowerCase());
  matches = documents.filter((item) => hasStatus(item) && (!words || searched(item).includes(words)));
  $("count").textContent = `${matches.length} of ${documents.length} documents`;
  $("list").replaceChildren();
  listMore();
  show(matches[0]);
}

function listMore() {
  const listed = $("list").childElementCount;
  for (const item of matches.slice(listed, listed + PAGE)) {
    item.button = element("button", { onclick: () => show(item) }, shown(item.id), element("small"));
    $("list").append(item.button);
    label(item);
  }
}

function label(item) {
  const [className, textContent] = item.isChecked ? ["checked", "✓ Checked"] : [item.status, STATUSES[item.status]];
  Object.assign(item.button.lastChild, { className, textContent });
}

function setChecked(isChecked) {
  [current.isChecked, isSaved] = [isChecked && current.text !== undefined, false];
  label(current);
  const count = documents.filter((item) => item.isChecked).length;
  Object.assign($("save"), { disabled: !count, textContent: `Save ${count} checked` });
}

function show(item) {
  current?.button.removeAttribute("aria-current");
  current = item;
  ["name", "text", "notes", "form"].forEach((id) => $(id).replaceChildren());
  $("actions").hidden = item?.text === undefined;
  if (!item) return;
  item.button.setAttribute("aria-current", "true");
  item.button.scrollIntoView({ block: "nearest" });
  $("name").append(shown(item.id));
  if (item.error) $("notes").append(element("p", { className: "failed" }, `${item.error.reason}: ${item.error.detail}`));
  for (const warning of item.warnings) $("notes").append(element("p", { className: "warned" }, warning));
  if (item.text === undefined) return;
  highlight(item);
  item.gold ??= item.value ? parse(item.value) : blank(outline);
  drawForm();
}

// Sources count Unicode characters, and may overlap.
function highlight({ text, sources = {} }) {
  const [characters, spans] = [Array.from(text), Object.entries(sources)];
  const edges = [...new Set([0, characters.length, ...spans.flatMap(([, span]) => span)])].sort((a, b) => a - b);
  edges.slice(1).forEach((end, at) => {
    const piece = characters.slice(edges[at], end).join("");
    const pointers = spans.filter(([, span]) => span[0] < end && end <= span[1]).map(([pointer]) => pointer);
    const onclick = () => [...$("form").elements].find((control) => control.pointer === pointers[0])?.focus();
    $("text").append(pointers.length ? element("mark", { pointers, onclick, title: pointers.join("\n") }, piece) : piece);
  });
}

function light(pointer) {
  for (const mark of $("text").children) mark.classList.toggle("lit", mark.pointers.includes(pointer));
  $("text").querySelector(".lit")?.scrollIntoView({ block: "nearest" });
}

function drawForm() {
  $("form").replaceChildren(...editor(outline, { holder: current, key: "gold", steps: [], isRequired: true }));
}

// The controls for `holder[key]`, which lies at `steps` in the value.
function editor(shape, place) {
  const { holder, key, steps, isRequired } = place;
  const value = holder[key], name = typeof steps.at(-1) === "number" ? `${steps.at(-1) + 1}` : (steps.at(-1) ?? "value");
  if (shape.kind === "scalar" || shape.kind === "json") return [leafEditor(shape, place, name)];
  const action = (text, change) => element("button", { type: "button", onclick: () => (change(), setChecked(true), drawForm()) }, text);
  const inner = (innerShape, key, step, isRequired) => editor(innerShape, { holder: value, key, steps: [...steps, step], isRequired });
  let controls, actions = [];
  if (typeof value !== "object") {
    [controls, actions] = [[], [action("Fill in", () => (holder[key] = blank(shape)))]];
  } else if (shape.kind === "record") {
    controls = shape.fields.flatMap(([field, isRequired, innerShape]) => inner(innerShape, JSON.stringify(field), field, isRequired));
    if (!steps.length) return controls;
    if (!Array.isArray(holder) && (shape.nullable || !isRequired)) actions = [action("Clear", () => (holder[key] = isRequired ? "null" : undefined))];
  } else {
    controls = value.flatMap((_, at) => {
      const [control] = inner(shape.item, at, at, true);
      (control.querySelector("legend") ?? control.lastChild).append(action("Remove", () => value.splice(at, 1)));
      return control;
    });
    actions = [action("Add", () => value.push(blank(shape.item)))];
  }
  return [element("fieldset", {}, element("legend", {}, name, ...actions), ...controls)];
}

function leafEditor(shape, { holder, key, steps, isRequired }, name) {
  const own = current.tool ? steps.slice(1) : steps;
  const pointer = own.map((step) => `/${`${step}`.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
  const json = holder[key] === undefined ? undefined : spell(holder[key]);
  const empty = !isRequired ? undefined : shape.text && !shape.constants.includes("null") ? '""' : "null";
  let control, read;
  if (shape.kind === "scalar" && !shape.text && !shape.number) {
    const choices = [...new Set([json ?? "null", ...shape.constants, ...(isRequired ? [] : ["null"])])];
    control = element("select", {}, ...choices.map((value) => element("option", { value }, shown(value))));
    read = (chosen) => (chosen === "null" ? empty : chosen);
  } else {
    control = element("textarea", { rows: 1, spellcheck: false, value: shape.kind === "json" ? (json ?? "") : shown(json) });
    read = (typed) => {
      if (!typed.trim()) return empty;
      if (shape.kind === "json") return JSON.parse(typed), parse(typed);
      if (shape.number && NUMBER.test(typed.trim())) return typed.trim();
      const constant = shape.constants.find((constant) => shown(constant) === typed);
      if (constant || shape.text) return constant ?? JSON.stringify(typed);
      throw new Error("Write a number such as 1234.50");
    };
  }
  const oninput = () => {
    try {
      holder[key] = read(control.value);
      control.setCustomValidity("");
    } catch (error) {
      control.setCustomValidity(error.message);
    }
    setChecked($("form").checkValidity());
  };
  Object.assign(control, { pointer, oninput, onfocus: () => light(pointer) });
  const isUnsupported = current.doubts?.[pointer]?.includes("no_evidence");
  const confidence = current.confidence?.[pointer];
  const note = element("small", { title: "Confidence" }, confidence === undefined ? "" : `${Math.round(100 * confidence)}%`);
  return element("label", { className: isUnsupported ? "unsupported" : "" }, name, control, note);
}

function accept() {
  if (!$("form").reportValidity()) return;
  setChecked(true);
  const next = matches.indexOf(current) + 1;
  if (next >= $("list").childElementCount) listMore();
  show(matches[next] ?? current);
}

function save() {
  if (!$("form").reportValidity()) return;
  const line = ({ id, text, gold }) => `{"id": ${id}, "text": ${JSON.stringify(text)}, "gold": ${spell(gold)}}\n`;
  const checked = documents.filter((item) => item.isChecked).sort((a, b) => a.position - b.position);
  element("a", { href: URL.createObjectURL(new Blob(checked.map(line))), download: "solved.jsonl" }).click();
  isSaved = true;
}

addEventListener("DOMContentLoaded", () => {
  const data = (kind) => Array.from(document.querySelectorAll(`script.${kind}`), (node) => JSON.parse(node.text));
  const order = Object.keys(STATUSES);
  [outline] = data("outline");
  documents = data("document").map((item, position) => ({ warnings: [], ...item, position, status: statusOf(item) }));
  documents.sort((a, b) => order.indexOf(a.status) - order.indexOf(b.status));
  const counted = order.map((status) => [status, `${STATUSES[status]} (${documents.filter((item) => item.status === status).length})`]);
  const options = [["", "All documents"], ...counted, ["checked", "Checked"], ["unchecked", "Not checked"]];
  $("status").append(...options.map(([value, text]) => element("option", { value }, text)));
  $("status").onchange = $("search").oninput = filter;
  $("list").onscroll = ({ target }) => target.scrollHeight - target.scrollTop < 2 * target.clientHeight && listMore();
  $("accept").onclick = accept;
  $("reset").onclick = () => ((current.gold = undefined), setChecked(false), show(current));
  $("save").onclick = save;
  addEventListener("beforeunload", (event) => isSaved || event.preventDefault());
  filter();
});
