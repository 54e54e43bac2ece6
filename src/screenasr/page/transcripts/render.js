// Renders a transcript: on the server if it answers, and otherwise here, with simpler subtitle breaks.

import { callUploadApi } from "../server.js";

const SERVER_TIMEOUT_MILLISECONDS = 10_000;
const MAX_LINE_CHARACTERS = 42;
const MAX_CUE_LINES = 2;
const MAX_CUE_SECONDS = 7;
const MIN_CUE_SECONDS = 5 / 6;
const MAX_PAUSE_SECONDS = 1;
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Mymr}\p{sc=Khmr}\uff00-\uff60]`;
const REDUNDANT_SPACE = new RegExp(`(?<=${UNSPACED}) (?=${UNSPACED})|(?<=[，。、？！：；]) `, "gu");
const SRT_MARKUP = /<(?=\/?[a-z])|\{(?=\\)|--(?=>)/gi; // SRT has no escapes, so a word joiner follows these.

export const joinTexts = (items) => items.map(({ text }) => text).join(" ").replace(REDUNDANT_SPACE, "");

/** Fills each cue in turn. A cue is an array of lines, and a line is an array of words. */
function groupWords(words) {
  const cues = [];
  for (const word of words) {
    const cue = cues.at(-1);
    const previous = cue?.at(-1).at(-1);
    const isBreak =
      !cue || /[.?!。？！]$/.test(previous.text) || word.start - previous.end > MAX_PAUSE_SECONDS || word.end - cue[0][0].start > MAX_CUE_SECONDS;
    if (!isBreak && joinTexts([...cue.at(-1), word]).length <= MAX_LINE_CHARACTERS) cue.at(-1).push(word);
    else if (!isBreak && cue.length < MAX_CUE_LINES) cue.push([word]);
    else cues.push([[word]]);
  }
  return cues;
}

function formatTimestamp(seconds, decimalSeparator) {
  const milliseconds = Math.round(seconds * 1000);
  const hours = String(Math.floor(milliseconds / 3_600_000)).padStart(2, "0");
  return hours + new Date(milliseconds).toISOString().slice(13, 23).replace(".", decimalSeparator);
}

function formatCues({ segments }, decimalSeparator, escapeText) {
  return groupWords(segments.flatMap(({ words }) => words)).map((cue, index, cues) => {
    const { start } = cue[0][0];
    const end = Math.min(Math.max(cue.at(-1).at(-1).end, start + MIN_CUE_SECONDS), cues[index + 1]?.[0][0].start ?? Infinity);
    const times = [start, end].map((time) => formatTimestamp(time, decimalSeparator));
    return `${times.join(" --> ")}\n${escapeText(cue.map(joinTexts).join("\n"))}\n\n`;
  });
}

const LOCAL_RENDERERS = {
  srt: (transcript) => formatCues(transcript, ",", (text) => text.replace(SRT_MARKUP, "$&\u2060")).map((cue, index) => `${index + 1}\n${cue}`).join(""),
  vtt: (transcript) => `WEBVTT\n\n${formatCues(transcript, ".", (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;")).join("")}`,
  txt: ({ segments }) => segments.map(({ words }) => `${joinTexts(words)}\n`).join(""),
  json({ duration, segments: sourceSegments }) {
    const segments = sourceSegments.map(({ words }) => ({ start: words[0].start, end: words.at(-1).end, text: joinTexts(words), words }));
    return `${JSON.stringify({ version: 1, text: joinTexts(segments), duration, segments }, null, 1)}\n`;
  },
};

/** Resolves to the `text`, and to the `serverError` if it had to be rendered here. */
export async function renderTranscript(transcript, format) {
  try {
    return { text: await callUploadApi((uploads) => uploads.render(transcript, format, { signal: AbortSignal.timeout(SERVER_TIMEOUT_MILLISECONDS) })) };
  } catch (serverError) {
    return { text: LOCAL_RENDERERS[format](transcript), serverError };
  }
}
