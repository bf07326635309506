// Uses one of each kind of call, and takes all its settings from the environment.
// Usage: tour.mjs [SANDBOX_ID]
// It prints the addresses that the SDK derived. It keeps to calls that older SDKs have too.
import assert from 'node:assert/strict'
import { ConnectionConfig, Sandbox } from 'e2b'
import { BYTES, until } from './support.mjs'

const id = process.argv[2] ?? (await Sandbox.create({ timeoutMs: 600_000 })).sandboxId
const sandbox = await Sandbox.connect(id)
const { commands, files, pty } = sandbox
await sandbox.setTimeout(900_000)
assert.equal((await sandbox.getInfo()).templateId, 'base')
assert.ok((await Sandbox.list().nextItems()).some((one) => one.sandboxId === id))
assert.ok((await sandbox.getMetrics()).at(-1).memTotal > 0)

const result = await commands.run('echo $USER $A; echo oh >&2', { envs: { A: 'é' } })
assert.deepEqual([result.stdout, result.stderr], ['user é\n', 'oh\n'])
await assert.rejects(commands.run('exit 3', { user: 'root' }), { exitCode: 3 })

const reader = await commands.run('head -n1', { background: true, stdin: true })
await commands.sendStdin(reader.pid, 'line\n')
assert.equal((await reader.wait()).stdout, 'line\n')

const sleeper = await commands.run('sleep 100', { background: true })
assert.deepEqual(
  (await commands.list()).map((command) => command.pid),
  [sleeper.pid],
)
assert.ok(await sleeper.kill())
await assert.rejects(sleeper.wait(), { exitCode: -1, error: 'signal: killed' })

let screen = ''
const terminal = await pty.create({ rows: 24, cols: 80, onData: (data) => (screen += Buffer.from(data)) })
await pty.resize(terminal.pid, { rows: 31, cols: 101 })
await pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
await terminal.wait()
assert.match(screen, /31 101/)

assert.ok(await files.makeDir('tour'))
const changes = []
const watch = await files.watchDir('tour', (change) => changes.push(change))
await files.write('tour/a', BYTES.buffer)
await until(() => changes.length > 0)
assert.equal(changes[0].name, 'a')
await watch.stop()

await files.rename('tour/a', 'tour/b')
assert.deepEqual(await files.read('tour/b', { format: 'bytes' }), BYTES)
assert.deepEqual(
  (await files.list('tour')).map((entry) => entry.name),
  ['b'],
)
const download = await fetch(await sandbox.downloadUrl('tour/b'))
assert.deepEqual(new Uint8Array(await download.arrayBuffer()), BYTES)
await files.remove('tour')
assert.ok(!(await files.exists('tour')))

assert.ok(await sandbox.isRunning())
await sandbox.kill()
assert.ok(!(await sandbox.isRunning()))
const addresses = [new ConnectionConfig().apiUrl, sandbox.envdApiUrl, await sandbox.uploadUrl('a')]
console.log(JSON.stringify([...addresses, `https://${sandbox.getHost(80)}`, sandbox.getMcpUrl()]))
