import { setTimeout as sleep } from 'node:timers/promises'

export const BYTES = Uint8Array.from({ length: 256 * 600 }, (_, i) => i % 256)

export async function until(condition) {
  for (let i = 0; i < 1000; i++) {
    if (await condition()) return
    await sleep(20)
  }
  throw new Error(`still not so: ${condition}`)
}
