import { CaptionView } from "./caption-view.js";
import { downloadText, getElement, getVisiblePanels, persistControl, setCaptionSize, showNotice, showPanels, showStatus, storage } from "./dom.js";
import { bindWordActions } from "./editor/words.js";
import { LiveSession } from "./live.js";
import { bindOutputControls, floatingView, updateFloatingStyle } from "./outputs.js";
import { RecordingSession } from "./recording.js";
import { isTermsSource, loadTerms } from "./terms-panel.js";
import { showTranscriptList } from "./transcripts/list.js";
import { renderTranscript } from "./transcripts/render.js";
import { getDisplayedId, TranscriptSession } from "./transcripts/session.js";
import { deleteRecord, loadRecord } from "./transcripts/store.js";

const CORRECTION_HINT = "Click a word to correct it. By keyboard: arrows, then Enter.";

const view = new CaptionView(getElement("captions"));
let displayedSession = null;
let sharingSession = null; // The live session, while it is capturing.
let isBusy = false;

const isPaused = () => getElement("pause").ariaPressed === "true";

/** Wraps an event handler, so that its errors are shown to the user. */
const catchErrors = (action) => async (event) => {
  try {
    return await action(event);
  } catch (error) {
    if (error.name !== "AbortError") showNotice(error.message);
  }
};

/** Allows one session at a time. */
async function runExclusively(action) {
  if (isBusy) throw new Error("Stop what is running first.");
  const setBusy = (value) => {
    isBusy = getElement("share").disabled = getElement("sound").disabled = getElement("open-recording").disabled = value;
  };
  showNotice("");
  setBusy(true);
  try {
    await action();
  } finally {
    setBusy(false);
    showStatus("idle", "Not sharing");
  }
}

function displaySession(session, hint) {
  displayedSession?.close();
  displayedSession = session;
  session?.markDisplayed();
  getElement("hint").textContent = hint;
  getElement("terms-preview").hidden = true; // The captions need its space.
}

function displayTranscript(session, hint, ...extraPanels) {
  displaySession(session, hint);
  view.clearCaptions(Infinity);
  for (const segment of session.transcript.segments) view.appendFinal(segment);
  showPanels("captions", "downloads", ...extraPanels);
}

async function openTranscript(id) {
  const record = await loadRecord(id);
  if (record) displayTranscript(new TranscriptSession(record), `“${record.name}”, saved in this browser. ${CORRECTION_HINT}`);
}

async function deleteTranscript({ id }) {
  const isDisplayed = id === displayedSession?.record.id;
  if (isDisplayed && isBusy) throw new Error("Stop what is running first.");
  await deleteRecord(id);
  if (isDisplayed) {
    displaySession(null, "");
    for (const target of [view, floatingView]) target?.clearCaptions();
    showPanels("welcome");
  }
  return true;
}

function setSharingSession(session) {
  sharingSession = session;
  Object.assign(getElement("share"), { disabled: false, textContent: session ? "Stop" : "Share screen" }).classList.toggle("stop", !!session);
  getElement("meters").hidden = !session;
  getElement("share").focus();
}

async function shareScreen() {
  const liveSession = new LiveSession((caption) => [view, floatingView].forEach((target) => target?.showCaption(caption)));
  const handleStart = () => {
    liveSession.isPaused = isPaused(); // Read here, because it can be toggled while the share is starting.
    // A new share appends to the previous live transcript, so that an interrupted talk stays in one piece.
    if (!(displayedSession instanceof LiveSession)) view.clearCaptions();
    displaySession(liveSession, CORRECTION_HINT);
    showPanels("captions", "downloads");
    setSharingSession(liveSession);
  };
  if (displayedSession instanceof LiveSession) liveSession.continueFrom(displayedSession);
  await liveSession.run(getElement("sound").value, handleStart).finally(() => setSharingSession(null));
}

async function captionRecording(file) {
  const [recordingSession, abortController] = [new RecordingSession(file), new AbortController()];
  const previousPanels = getVisiblePanels();
  getElement("cancel").onclick = () => abortController.abort();
  showPanels("upload");
  showStatus("busy", "Captioning a recording");
  await recordingSession.fetchTranscript(!isPaused(), abortController.signal).finally(() => showPanels(...previousPanels));
  displayTranscript(recordingSession, "Click a word to go to it; double-click to correct it. By keyboard: arrows, then Space or Enter.", "player");
  await recordingSession.saveTranscript();
  await recordingSession.loadPlayer(view);
}

const openFile = (file) => (isTermsSource(file) ? loadTerms(file) : runExclusively(() => captionRecording(file)));

getElement("host").textContent = location.host;
getElement("dismiss").onclick = () => showNotice("");
getElement("share").onclick = catchErrors(() => (sharingSession ? sharingSession.stop() : runExclusively(shareScreen)));
getElement("discard").onclick = () => sharingSession.discardHeldAudio();
getElement("transcripts").onclick = catchErrors(() =>
  showTranscriptList(catchErrors(({ id }) => runExclusively(() => openTranscript(id))), catchErrors(deleteTranscript)),
);
getElement("pause").ariaPressed = String(storage.get("paused", false));
getElement("pause").onclick = () => {
  getElement("pause").ariaPressed = String(!isPaused());
  if (sharingSession) sharingSession.isPaused = isPaused();
  storage.set("paused", isPaused());
};
for (const [buttonId, inputId] of [["open-recording", "recording-file"], ["load-terms", "terms-file"]]) {
  getElement(buttonId).onclick = () => getElement(inputId).click();
  getElement(inputId).onchange = catchErrors(() => {
    const [file] = getElement(inputId).files;
    getElement(inputId).value = "";
    return openFile(file);
  });
}
getElement("downloads").onclick = catchErrors(async ({ target: { dataset } }) => {
  if (!dataset.format) return;
  const { name, transcript } = displayedSession.record;
  const { text, serverError } = await renderTranscript(transcript, dataset.format);
  downloadText(`${name}.${dataset.format}`, text);
  if (serverError && ["srt", "vtt"].includes(dataset.format)) {
    showNotice("Saved without the server, so the subtitles have simpler line breaks. Every word is there.");
  }
});
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("drag-over");
};
document.ondragleave = () => document.body.classList.remove("drag-over");
document.ondrop = catchErrors(async (event) => {
  event.preventDefault();
  document.body.classList.remove("drag-over");
  // Terms files and slides load first, so that their terms apply to a recording dropped with them.
  const files = [...event.dataTransfer.files].sort((left, right) => isTermsSource(right) - isTermsSource(left));
  if (files.filter((file) => !isTermsSource(file)).length > 1) throw new Error("Drop one recording at a time.");
  for (const file of files) await openFile(file);
});
addEventListener("beforeunload", (event) => (isBusy || displayedSession?.hasUnsavedChanges) && event.preventDefault());

persistControl(getElement("sound"));
persistControl(getElement("size"), (pixels) => {
  setCaptionSize(document, pixels);
  updateFloatingStyle();
});
persistControl(getElement("theme"), (theme) => {
  document.documentElement.dataset.theme = theme;
  updateFloatingStyle();
});
bindWordActions(getElement("captions"), view, () => displayedSession);
bindOutputControls(catchErrors, () => sharingSession?.updateBroadcastKey());
if (getDisplayedId()) catchErrors(openTranscript)(getDisplayedId());
