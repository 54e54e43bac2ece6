// A JSON-lines RPC server on stdin and stdout, through which the Python tests call the JavaScript SDK.

import { createInterface } from "node:readline";
import { Client } from "screenasr-client";

let client;
const driverMethods = {
  connect: async (url, options) => void (client = await new Client(url, options).connect()),
  getEvents: async () => (await Array.fromAsync(client)).filter((event) => event.type !== "connection"),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...parameters] = JSON.parse(line, (_, value) => (value?.base64 ? Uint8Array.fromBase64(value.base64) : value));
  try {
    const result = await (driverMethods[method] ?? client[method].bind(client))(...parameters);
    console.log(JSON.stringify({ result: result ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: [error.code, error.message] }));
  }
}
process.exit();
