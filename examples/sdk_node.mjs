// node sdk_node.mjs talk.pcm [ws://127.0.0.1:8765]    (16 kHz mono 16-bit samples)

import { createReadStream } from "node:fs";
import { Client } from "screenasr-client";

const [path, url] = process.argv.slice(2);
const client = await new Client(url, { sampleRate: 16000, terms: ["Grafana"] }).connect();

async function sendRecording() {
  for await (const block of createReadStream(path)) await client.sendAudio(block);
  await client.close();
}

async function printFinals() {
  for await (const event of client) if (event.type === "final") console.log(event.start.toFixed(1), event.text);
}

await Promise.all([sendRecording(), printFinals()]);
