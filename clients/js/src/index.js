export { channelOf, revokeBroadcast, watch } from "./broadcast.js";
export { captureAudio, ScreenSampler } from "./capture.js";
export { Client } from "./client.js";
export { ClientError } from "./socket.js";
export { Uploads } from "./uploads.js";
