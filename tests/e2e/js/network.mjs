// Secrets and network options. The key's policy allows one.test and two.test.
import assert from "node:assert/strict";
import { ALL_TRAFFIC, Sandbox, Secret } from "e2b";

await Secret.create("token", "from-node");
const rules = { "one.test": [{ transform: { headers: { Authorization: `Bearer ${Secret.fill("token")}` } } }] };
const sandbox = await Sandbox.create({ network: { allowOut: ["one.test"], denyOut: [ALL_TRAFFIC], rules } });
const get = (name) => sandbox.commands.run(`curl -sf https://${name}/`);

assert.doesNotMatch((await get("one.test")).stdout, /from-node/);
await assert.rejects(get("two.test"), /two.test:443 is not allowed/);
assert.deepEqual((await sandbox.getInfo()).network.allowOut, ["one.test"]);

await sandbox.updateNetwork({ allowOut: ["two.test"], denyOut: [ALL_TRAFFIC] });
await get("two.test");
await assert.rejects(get("one.test"), /one.test:443 is not allowed/);
assert.equal(await Secret.destroy("token"), true);
