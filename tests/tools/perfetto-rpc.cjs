// Runs the WebAssembly build of Perfetto's trace processor: RPC requests on stdin, replies on stdout.
// Usage: node perfetto-rpc.cjs FOLDER, where FOLDER holds the Perfetto UI's engine_bundle.js.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));

// The bundle expects to be a web worker.
const worker = {
  TextDecoder, TextEncoder, URL, clearTimeout, crypto, performance, setTimeout,
  console: { log() {}, warn() {}, error: console.error },
  location: { href: "http://localhost/" },
  WorkerGlobalScope: class {},
  importScripts() {},
  XMLHttpRequest: class {
    open(_method, url) {
      this.response = read(url);
    }
    send() {}
  },
};
worker.self = worker;
vm.createContext(worker);
vm.runInContext(read("engine_bundle.js").toString(), worker);

setTimeout(() => {
  const port = { postMessage: (reply) => process.stdout.write(Buffer.from(reply)) };
  worker.onmessage({ data: port });
  const Bytes = vm.runInContext("Uint8Array", worker);
  port.onmessage({ data: new Bytes(fs.readFileSync(0)) });
});
