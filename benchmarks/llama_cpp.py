"""Three styles for each photo of a folder, from llama.cpp's server: FOLDER LANGUAGE.gguf TOWER.gguf THREADS."""

import base64
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

SLOTS, TOKENS = 4, 20

folder, language, tower, threads = sys.argv[1:]
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False)


def wait_for(server: subprocess.Popen[bytes]) -> str:
    """What stands for a photo in a prompt."""
    while server.poll() is None:
        with suppress(httpx.HTTPError):
            return client.get("/props").raise_for_status().json().get("media_marker", "<__media__>")
        time.sleep(0.05)
    sys.exit("llama-server stopped.")


def work(slot: int) -> None:
    """A photo's styles follow each other in one slot, whose cache then reads the photo once."""
    for path in sorted(Path(folder).iterdir())[slot::SLOTS]:
        for style in ("factual", "humorous", "romantic"):
            text = f"<|im_start|>User:{marker}Give a short {style} caption.<end_of_utterance>\nAssistant:"
            prompt = {"prompt_string": text, "multimodal_data": [base64.b64encode(path.read_bytes()).decode()]}
            asked = {"prompt": prompt, "n_predict": TOKENS, "temperature": 0, "id_slot": slot, "cache_prompt": True}
            answer = client.post("/completion", json=asked).raise_for_status().json()
            print(answer["timings"]["prompt_n"], answer["content"])


command = ["llama-server", "-m", language, "--mmproj", tower, "-t", threads, "-np", SLOTS, "-c", 512 * SLOTS]
with subprocess.Popen([*map(str, command), "--cache-ram", "0", "--host", "127.0.0.1", "--port", str(port)]) as server:
    try:
        marker = wait_for(server)
        with ThreadPoolExecutor(SLOTS) as pool:
            list(pool.map(work, range(SLOTS)))
    finally:
        server.terminate()
