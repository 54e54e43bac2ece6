// Transcripts, stored in this browser's IndexedDB.

const DATABASE_NAME = "screenasr";
const STORE_NAME = "transcripts";

let databasePromise;

const waitForRequest = (request) =>
  new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));

/** Resolves to the result of `action(store)` once its transaction has committed. */
async function runTransaction(mode, action) {
  databasePromise ??= waitForRequest(
    Object.assign(indexedDB.open(DATABASE_NAME, 1), { onupgradeneeded: ({ target }) => target.result.createObjectStore(STORE_NAME, { keyPath: "id" }) }),
  );
  const transaction = (await databasePromise).transaction(STORE_NAME, mode);
  const commit = new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: () => reject(transaction.error) }));
  return (await Promise.all([action(transaction.objectStore(STORE_NAME)), commit]))[0];
}

const createId = () => crypto.getRandomValues(new Uint8Array(16)).toHex(); // `randomUUID` needs a secure context.

export const createRecord = (name, transcript) => ({ id: createId(), revision: 0, name, createdAt: Date.now(), transcript });

/** If another tab has changed the stored record, `record` gets a new id, so that neither version is lost. */
export function saveRecord(record) {
  return runTransaction("readwrite", async (store) => {
    const stored = await waitForRequest(store.get(record.id));
    if (stored?.revision > record.revision) Object.assign(record, { id: createId(), name: `${record.name} (copy)` });
    record.revision++;
    store.put(record);
  });
}

export const loadRecord = (id) => runTransaction("readonly", (store) => waitForRequest(store.get(id)));

export const deleteRecord = (id) => runTransaction("readwrite", (store) => store.delete(id));

/** Newest first. */
export async function listRecords() {
  const records = await runTransaction("readonly", (store) => waitForRequest(store.getAll()));
  return records.sort((left, right) => right.createdAt - left.createdAt);
}
