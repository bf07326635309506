// Runs in a sandbox. Uses workers, children, the thread pool, a watch and loopback, and prints the results.
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const { Worker } = require("node:worker_threads");

async function main() {
  const worker = new Worker("require('node:worker_threads').parentPort.postMessage(6 * 7)", { eval: true });
  console.log("worker", ...(await once(worker, "message")));
  console.log("child", execFileSync("echo", ["ran"], { encoding: "utf8" }).trim());

  const watcher = fs.watch(".");
  const [[, name]] = await Promise.all([once(watcher, "change"), fs.promises.writeFile("note", "")]);
  console.log("watch", name);
  watcher.close();

  const server = http.createServer((request, reply) => reply.end("served")).listen(0);
  await once(server, "listening");
  console.log("http", await (await fetch(`http://localhost:${server.address().port}/`)).text());
  server.closeAllConnections();
  server.close();
  console.log("interfaces", ...Object.keys(os.networkInterfaces()));
}

main();
