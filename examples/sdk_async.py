"""python sdk_async.py TALK.wav ws://127.0.0.1:8765"""

import asyncio
import sys
import wave

from screenasr_client import AsyncClient, Final, Partial


async def send_recording(client, wav):
    await client.send_screen_text("Dashboards in Grafana")  # Or send_frame(image).
    while block := wav.readframes(wav.getframerate() // 10):
        await client.send_audio(block)
        await asyncio.sleep(0.1)
    await client.close()


async def main(wav, url):
    async with AsyncClient(url, sample_rate=wav.getframerate(), channels=wav.getnchannels()) as client:
        send_task = asyncio.create_task(send_recording(client, wav))
        async for event in client:
            if isinstance(event, Partial | Final):
                print(event.type, event.text)
        await send_task


with wave.open(sys.argv[1]) as wav:
    asyncio.run(main(wav, sys.argv[2]))
