/** Times are media seconds. Events keep the field names of the wire protocol. */

export interface Term {
  text: string;
  weight?: number;
  spoken?: string[];
}

export interface Rejection {
  term: string;
  reason: string;
}

export interface Word {
  text: string;
  start: number;
  end: number;
  confidence: number;
  source: string | null;
  /** The time of the frame that supplied the word's term, and the term's left, top, right and bottom in pixels. */
  origin: { time: number; box: [number, number, number, number] } | null;
  /** The text from audio alone, if context changed the word. */
  original: string | null;
}

export interface Caption {
  text: string;
  start: number;
  end: number;
  words: Word[];
}

export interface Transcript {
  version: 1;
  text: string;
  duration: number;
  segments: Caption[];
}

export type ConnectionEvent = { type: "connection"; state: "open" | "reconnecting"; reason?: string };

/** Start and end, in media seconds. */
export type Span = [number, number];

export type StreamEvent =
  | ({ type: "partial"; stable: number } & Caption)
  | ({ type: "final"; offset: number; audio_offset: number } & Caption)
  | { type: "progress"; offset: number; audio_offset: number; lag: number; shedding: "nothing" | "partials" | "frames"; frames_dropped: number }
  | { type: "active_terms"; terms: { text: string; weight: number; source: string }[] }
  | { type: "error"; code: string; message: string; fatal: false; lost?: Span }
  | ConnectionEvent;

export interface ClientOptions {
  token?: string;
  sampleRate?: number;
  channels?: number;
  encoding?: "s16le" | "f32le";
  language?: string;
  terms?: (string | Term)[];
  /** Words that the screen may not supply. */
  banned?: string[];
  partials?: boolean;
  reportTerms?: boolean;
  /** The seconds of silence that end an utterance. */
  pause?: number;
  /** A random key of 22 characters or more. Subscribers watch `channelOf(key)`. */
  broadcast?: string;
  start?: number;
  resumeFrom?: number;
  lastWord?: Word;
  /** Seconds after which an outage ends the stream. By default there is no limit until `close()`, and then 60 s. */
  reconnectFor?: number;
  /** The audio held during an outage, by default 256 MiB. Beyond it, the oldest is discarded and an `audio_lost` error names its span. */
  maxBufferBytes?: number;
  /** Seconds without a message from the server that count as an outage, by default 15. */
  responseTimeout?: number;
}

export class ClientError extends Error {
  code: string;
  retryAfter: number | null;
  /** The audio that was sent but not transcribed, if the error ended a stream. */
  lost: Span | null;
}

/** One stream. It reconnects automatically, and resumes with no word lost or repeated. */
export class Client implements AsyncIterable<StreamEvent> {
  constructor(url?: string | URL, options?: ClientOptions);
  /** The entries of `options.terms` that the server rejected. */
  rejected: Rejection[];
  /** The media time at the end of the audio sent so far. */
  readonly time: number;
  connect(): Promise<this>;
  /** Ends when the stream is closed, and throws if it has failed. */
  [Symbol.asyncIterator](): AsyncIterator<StreamEvent>;
  /**
   * Takes PCM bytes in the stream's encoding, or an Int16Array or float array, which is converted.
   * Resolves when the buffer has capacity again, so a file may be sent as fast as it can be read.
   */
  sendAudio(pcm: ArrayBufferView | ArrayBuffer): Promise<void>;
  /**
   * A JPEG, PNG or WebP file. Resolves to false if `image` equals the previous one and was not sent.
   * Waits while the link is congested, but not past the moment at which `time` is reached in real time.
   */
  sendFrame(image: Blob | ArrayBufferView | ArrayBuffer, time?: number): Promise<boolean>;
  sendScreenText(text: string, time?: number): Promise<void>;
  sendFrameCaption(text: string, time?: number): Promise<void>;
  setTerms(terms: Iterable<string | Term>): Promise<Rejection[]>;
  addTerms(terms: Iterable<string | Term>): Promise<Rejection[]>;
  /** Replaces the list of words that the screen may not supply. */
  banTerms(words: Iterable<string>): Promise<void>;
  /** Sets the broadcast key of a running stream. Null ends the broadcast. */
  setBroadcast(key: string | null): void;
  /** Resolves once the finals for all the audio sent have been received. */
  flush(): Promise<void>;
  /** Ends the stream, and resolves once its last final has been received. */
  close(): Promise<void>;
  /** Ends the stream immediately, and discards the unfinalized audio. */
  abort(): void;
}

export interface CaptionOptions extends Pick<ClientOptions, "terms" | "banned" | "language"> {
  screen?: boolean;
  onProgress?(done: number, total: number | null): void;
  signal?: AbortSignal;
}

export class Uploads {
  constructor(server?: string | URL, options?: { token?: string });
  caption(recording: Blob, options?: CaptionOptions): Promise<{ transcript: Transcript; notes: string[] }>;
  /** Reads a terms file, or a PDF or PPTX deck. The extension of `file.name` selects the format. */
  readTerms(file: File): Promise<Term[]>;
  render(transcript: { duration: number; segments: { words: Word[] }[] }, format: "srt" | "vtt" | "txt" | "json", options?: { signal?: AbortSignal }): Promise<string>;
}

export function channelOf(key: string): Promise<string>;

/** Disconnects the subscribers of `key` and deletes its captions, even if a stream is still publishing to it. */
export function revokeBroadcast(server: string | URL, key: string): Promise<void>;

/** Yields a broadcast's captions until the caller stops iterating. Retries while `channel` has no presenter. */
export function watch(
  server: string | URL,
  channel: string,
): AsyncGenerator<{ type: "final"; text: string } | { type: "partial"; text: string; stable: number } | ConnectionEvent>;

export interface AudioCapture {
  sampleRate: number;
  /** Delivers mono blocks of 80 ms, from the start of the capture. `level` is a block's peak, 0 to 1. */
  start(onAudio: (pcm: Int16Array, level: number) => void): void;
  /** Resolves after the last block has been delivered. */
  stop(): Promise<void>;
}

/** Browsers only. Mixes the streams that have an audio track. */
export function captureAudio(streams: MediaStream[]): Promise<AudioCapture>;

/** Browsers only. */
export class ScreenSampler {
  /** `ignore` regions (left, top, width, height) are blanked before a frame is encoded. */
  constructor(stream: MediaStream, options?: { ignore?: [number, number, number, number][] });
  /** A JPEG, or null if the screen has not changed. */
  sample(): Promise<Blob | null>;
  /** Makes the next sample count as changed. */
  forget(): void;
}
