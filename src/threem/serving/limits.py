"""What one request, and all of them together, may ask for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 30_000_000
    pixels: int = 110_000_000
    styles: int = 16
    queue: int = 48  # requests under way, from their first byte to their answer
    upload_seconds: float = 60  # or a few stalled uploads would hold the whole queue
