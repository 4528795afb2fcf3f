"""Three styles for each photo of a folder, as a user of transformers would get them: BASE FOLDER DEVICE DTYPE."""

import sys
from pathlib import Path

from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

TOKENS = 20  # about what our captions take; left alone, the stock model writes far more

base, folder, device, dtype = sys.argv[1:]
processor = AutoProcessor.from_pretrained(
    base, do_image_splitting=False, size={"longest_edge": 512}, padding_side="left"
)
model = AutoModelForImageTextToText.from_pretrained(base, dtype=dtype).to(device).eval()
asks = [
    [{"type": "image"}, {"type": "text", "text": f"Give a short {style} caption."}]
    for style in ("factual", "humorous", "romantic")
]
prompts = [
    processor.apply_chat_template([{"role": "user", "content": ask}], add_generation_prompt=True) for ask in asks
]
paths, size = sorted(Path(folder).iterdir()), 8 if device == "cpu" else 64
for start in range(0, len(paths), size):
    photos = [Image.open(path).convert("RGB") for path in paths[start : start + size]]
    images = [[photo] for photo in photos for _ in prompts]
    inputs = processor(text=prompts * len(photos), images=images, padding=True, return_tensors="pt").to(
        device, model.dtype
    )
    tokens = model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)
    print(*processor.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True), sep="\n")
