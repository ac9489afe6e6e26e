const element = (id) => document.getElementById(id);
const tasks = JSON.parse(element("tasks").textContent);
const text = element("text");
let model, running;

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(url, request) {
  const response = await fetch(url, request).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server can't be reached.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `The server answered with status ${response.status}.`);
}

function show({ report, status = "", error = "" }) {
  const result = element("result");
  const save = element("save");
  const drawn = report ? new DOMParser().parseFromString(report, "text/html").querySelector("main").children : [];
  result.replaceChildren(...drawn);
  result.ariaBusy = "false";
  URL.revokeObjectURL(save.href);
  save.hidden = !report;
  if (report) save.href = URL.createObjectURL(new Blob([report], { type: "text/html" }));
  element("status").textContent = status;
  Object.assign(element("error"), { textContent: error, hidden: !error });
}

function optionField({ name, type, initial, choices, help }) {
  // A field that is left empty is not sent, so the server takes its default.
  const offered = initial === null ? ["", ...choices] : choices;
  const input = choices.length
    ? make("select", { name }, ...offered.map((choice) => new Option(choice, choice, false, choice === initial)))
    : type === "checkbox"
      ? make("input", { name, type, checked: initial })
      : make("input", { name, type, step: "any", value: initial ?? "", placeholder: "auto" });
  return make("label", { title: help }, `${name.replaceAll("_", " ")} `, input);
}

function chosenOptions() {
  const read = { checkbox: (input) => input.checked, number: (input) => input.valueAsNumber };
  const inputs = [...element("options").querySelectorAll("[name]")].filter((input) => input.value !== "");
  return Object.fromEntries(inputs.map((input) => [input.name, read[input.type]?.(input) ?? input.value]));
}

function choose(chosen) {
  running?.abort();
  // An example goes with its task; the user's own text stays.
  if (model && model.task !== chosen.task && tasks[model.task].examples.includes(text.value)) text.value = "";
  model = chosen;
  const { hint, examples, options } = tasks[model.task];
  element("options").replaceChildren(...options.map(optionField));
  element("hint").textContent = hint;
  element("example").disabled = !examples.length;
  show({});
}

async function run() {
  running?.abort();
  const { signal } = (running = new AbortController());
  const key = element("key").value.trim();
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const body = JSON.stringify({ text: text.value, id: "Your text", model: model.name, format: "html", ...chosenOptions() });
  const began = performance.now();
  element("status").textContent = "Running…";
  element("result").ariaBusy = "true";
  try {
    const report = await (await ask(`v1/${model.task}`, { method: "POST", headers, body, signal })).text();
    const time = `${Math.ceil(performance.now() - began)} ms`;
    if (!signal.aborted) show({ report, status: `${time} · ${model.backend} on ${model.device}, ${model.precision}` });
  } catch (error) {
    if (!signal.aborted) show({ error: error.message });
  }
}

async function start() {
  const info = await (await ask("info")).json();
  for (const each of info.models) {
    const input = make("input", { type: "radio", name: "model", value: each.name });
    input.addEventListener("change", () => choose(each));
    const mark = each.demo ? [make("span", { className: "badge" }, "demo")] : [];
    element("models").append(make("label", {}, input, make("b", {}, each.task), ...mark, make("small", {}, each.name)));
  }
  element("models").querySelector("input").click();
  element("key-field").hidden = !info.needs_api_key;
  element("run").disabled = false;
}

element("form").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
element("example").addEventListener("click", () => {
  const own = tasks[model.task].examples;
  text.value = own[(own.indexOf(text.value) + 1) % own.length];
  run();
});
text.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element("run").click();
});
start().catch((error) => show({ error: error.message }));
