import assert from 'node:assert/strict'
import test from 'node:test'
import * as e2b from 'e2b'

const { Sandbox } = e2b

test('a retried create gives the same sandbox', async () => {
  const options = { idempotencyKey: crypto.randomUUID() }
  assert.equal((await Sandbox.create(options)).sandboxId, (await Sandbox.create(options)).sandboxId)
})

test('listings filter by awkward metadata, in pages', async () => {
  const metadata = { 'a b&%': `c&d=%20+é ${crypto.randomUUID()}` }
  const made = []
  for (let i = 0; i < 3; i++) made.unshift((await Sandbox.create({ metadata })).sandboxId)
  await Sandbox.create({ metadata: { 'a b&%': 'other' } })

  const paginator = Sandbox.list({ query: { metadata, state: ['running', 'paused'] }, limit: 2 })
  const pages = []
  while (paginator.hasNext) pages.push((await paginator.nextItems()).map((one) => one.sandboxId))
  assert.deepEqual(pages, [made.slice(0, 2), made.slice(2)])
})

test('a killed sandbox is reported as such by every kind of call', async () => {
  const sandbox = await Sandbox.create()
  const command = await sandbox.commands.run('sleep 100', { background: true })
  assert.equal(await sandbox.kill(), true)
  await assert.rejects(command.wait(), { name: 'SandboxNotRunningError', message: /on request of key/ })
  await assert.rejects(sandbox.commands.run('true'), e2b.SandboxNotRunningError)
  await assert.rejects(sandbox.files.read('a'), e2b.SandboxNotRunningError)
  await assert.rejects(sandbox.files.list('.'), e2b.SandboxNotRunningError)
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), e2b.SandboxNotFoundError)
  assert.equal(await sandbox.kill(), false)
})

test('a wrong key is an authentication error', async () => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(48)}` }), e2b.AuthenticationError)
})

test('what berm lacks is named', async () => {
  const sandbox = await Sandbox.create()
  await assert.rejects(sandbox.pause(), /does not have pause and resume/)
  await assert.rejects(sandbox.fork(), /does not have forks/)
  await assert.rejects(sandbox.createSnapshot(), /does not have snapshots/)
  await assert.rejects(e2b.Volume.create('data'), /does not have volumes/)
  await assert.rejects(new e2b.Volume('id', 'data', process.env.E2B_API_KEY).list('/'), /does not have volumes/)
})
