import assert from 'node:assert/strict'
import test from 'node:test'
import * as e2b from 'e2b'
import { BYTES, until } from './support.mjs'

const sandbox = await e2b.Sandbox.create()
const { commands, files, pty } = sandbox

test('a timeout ends the command', async () => {
  await assert.rejects(commands.run('sleep 100', { timeoutMs: 1000 }), e2b.TimeoutError)
  await until(async () => (await commands.list()).length === 0)
})

test('bad requests get the errors that the SDK knows', async () => {
  await assert.rejects(commands.run('true', { cwd: '/nowhere' }), e2b.InvalidArgumentError)
  await assert.rejects(commands.run('true', { user: 'nobody-here' }), e2b.AuthenticationError)
  await assert.rejects(commands.connect(99999), e2b.NotFoundError)
  await assert.rejects(files.read('nothing'), e2b.FileNotFoundError)
  await assert.rejects(files.list('nothing'), e2b.FileNotFoundError)
  await assert.rejects(files.watchDir('nothing', assert.fail), e2b.FileNotFoundError)
  assert.equal(await commands.kill(99999), false)
})

test('streamed input is acted on as it arrives', async () => {
  const command = await commands.run('cat', { background: true, stdin: true })
  const input = commands.streamInput(command.pid)
  await input.send('one\n')
  await until(() => command.stdout === 'one\n')
  await input.send('two\n')
  await input.close()
  await commands.closeStdin(command.pid)
  assert.equal((await command.wait()).stdout, 'one\ntwo\n')
})

test('a terminal outlives its client', async () => {
  const first = await pty.create({ rows: 24, cols: 80, onData: () => {} })
  await pty.sendInput(first.pid, Buffer.from('kept=42\n'))
  await first.disconnect()
  const second = await pty.connect(first.pid, { onData: () => {} })
  await pty.sendInput(first.pid, Buffer.from('exit $kept\n'))
  await assert.rejects(second.wait(), { exitCode: 42 })
})

test('many commands run at once', async () => {
  const numbers = Array.from({ length: 40 }, (_, i) => `${i}\n`)
  const results = await Promise.all(numbers.map((number) => commands.run(`echo ${number}`)))
  assert.deepEqual(
    results.map((result) => result.stdout),
    numbers,
  )
})

test('every kind of upload arrives whole', async () => {
  const kinds = {
    blob: [new Blob([BYTES]), {}],
    stream: [new Blob([BYTES]).stream(), {}],
    octets: [BYTES.buffer, { useOctetStream: true }],
    gzip: [BYTES.buffer, { gzip: true }],
    streamedGzip: [new Blob([BYTES]).stream(), { gzip: true }],
  }
  for (const [kind, [data, options]] of Object.entries(kinds)) {
    await files.write(kind, data, { ...options, metadata: { kind } })
    const stream = await files.read(kind, { format: 'stream', gzip: true })
    assert.deepEqual(new Uint8Array(await new Response(stream).arrayBuffer()), BYTES, kind)
    assert.deepEqual((await files.getInfo(kind)).metadata, { kind })
  }
})

test('awkward names survive a form', async () => {
  const paths = ['a "quote"', 'sp ace;=+', 'ünï/中文', 'back\\slash', '100%', 'line\nbreak']
  await files.write(paths.map((path) => ({ path: `form/${path}`, data: path })))
  for (const path of paths) assert.equal(await files.read(`form/${path}`), path)
})

test('an empty file reads as empty', async () => {
  await files.write('empty', '')
  assert.equal(await files.read('empty'), '')
  assert.equal((await files.read('empty', { format: 'bytes' })).length, 0)
})

test('a signed URL takes an upload', async () => {
  const body = new FormData()
  body.append('file', new Blob(['signed']), 'ignored')
  const url = await sandbox.uploadUrl('by url+é', { user: 'root', useSignatureExpiration: 60 })
  assert.equal((await fetch(url, { method: 'POST', body })).status, 200)
  assert.equal(await files.read('/root/by url+é'), 'signed')
})

test('a recursive watch reports entries', async () => {
  await files.makeDir('watched/deep')
  const changes = []
  const options = { recursive: true, includeEntry: true }
  const watch = await files.watchDir('watched', (change) => changes.push(change), options)
  await commands.run('ln -s /etc watched/deep/link')
  await until(() => changes.length > 0)
  await watch.stop()
  const { name, type, entry } = changes[0]
  assert.deepEqual([name, type, entry.type, entry.symlinkTarget], ['deep/link', 'create', 'symlink', '/etc'])
})

test('a large upload that is refused at its start gets the reason', async () => {
  const large = new Uint8Array(16 << 20).buffer
  await assert.rejects(files.write('/etc', large), /is a directory/)
  await assert.rejects(files.write('/etc', new Blob([large]).stream()), /is a directory/)
})
