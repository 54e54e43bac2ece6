import { createElement, getElement, showNotice } from "./dom.js";

const LABEL_FIELDS = ["text", "keyword", "level"];
const checks = [...document.querySelectorAll("input[type=checkbox]")];
let cases = [];
let currentIndex = 0;

async function sendRequest(path, body) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json" };
  const response = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error?.message ?? response.statusText);
}

const isAccepted = (item) => item.labelled_by === "person";
const isPending = (item) => !item.rejected && !isAccepted(item);

async function showCase(index) {
  const row = cases[(currentIndex = (index + cases.length) % cases.length)];
  const countCases = (predicate) => cases.filter(predicate).length;
  const status = row.rejected ? "Rejected" : isAccepted(row) ? "Accepted" : "Model-labelled";
  getElement("position").textContent = `${currentIndex + 1} of ${cases.length}`;
  getElement("counts").textContent = `${countCases(isAccepted)} accepted, ${countCases((item) => item.rejected)} rejected, ${countCases(isPending)} left`;
  getElement("review-status").textContent = status + (row.generated ? ", with a generated frame" : "");
  for (const name of LABEL_FIELDS) getElement(name).value = row[name] ?? "";
  for (const check of checks) check.checked = row.checks_passed?.includes(check.value) ?? true;
  const hypotheses = Object.entries(row.heard ?? {});
  getElement("hypotheses").replaceChildren(...hypotheses.flatMap(([model, text]) => [createElement("dt", {}, model), createElement("dd", {}, text)]));
  for (const kind of ["frame", "audio"]) {
    URL.revokeObjectURL(getElement(kind).src);
    getElement(kind).removeAttribute("src"); // Otherwise a missing file would leave the previous media displayed.
  }
  for (const kind of ["frame", "audio"]) {
    const blob = await (await sendRequest(`media/${kind}?id=${encodeURIComponent(row.id)}`)).blob();
    if (row === cases[currentIndex]) getElement(kind).src = URL.createObjectURL(blob);
  }
  getElement("audio").play().catch(() => {}); // Browsers block autoplay before the first click.
}

async function saveDecision(accept) {
  const index = currentIndex;
  const labels = Object.fromEntries(LABEL_FIELDS.map((name) => [name, getElement(name).value]));
  const checks_passed = checks.filter((check) => check.checked).map((check) => check.value);
  cases[index] = await (await sendRequest("cases", { id: String(cases[index].id), accept, checks_passed, ...labels })).json();
  const next = cases.findIndex((item, itemIndex) => itemIndex > index && isPending(item));
  await showCase(next < 0 ? index : next);
}

function runAction(action) {
  showNotice("");
  action().catch((error) => showNotice(error.message));
}

getElement("previous").onclick = () => runAction(() => showCase(currentIndex - 1));
getElement("next").onclick = () => runAction(() => showCase(currentIndex + 1));
getElement("accept").onclick = () => runAction(() => saveDecision(true));
getElement("reject").onclick = () => runAction(() => saveDecision(false));
runAction(async () => {
  cases = await (await sendRequest("cases")).json();
  await showCase(Math.max(cases.findIndex(isPending), 0));
});
