"""Other people's figures, for context. Their splits, photos and judges are not ours."""

FLICKRSTYLE = (
    (
        "As quoted in the ConZIC paper (Zeng et al. 2023)",
        ["", *(f"{style} {metric}" for style in ("romantic", "humorous") for metric in ("BLEU-3", "METEOR", "cls"))],
        [
            ["StyleNet", "1.5", "4.5", "37.8", "0.9", "4.3", "41.9"],
            ["MSCap", "2.0", "5.4", "88.7", "1.9", "5.3", "91.3"],
            ["MemCap", "4.0", "7.7", "91.7", "4.0", "7.2", "97.1"],
        ],
    ),
    (
        "Later work on the humorous style, as collected by the authors of BLIP with reformulation",
        ["", "BLEU-1", "BLEU-3", "METEOR", "CIDEr"],
        [
            ["SAN", "29.5", "9.9", "12.5", "47.2"],
            ["CapDec", "29.4", "8.8", "13.2", "55.1"],
            ["TridentCap", "30.6", "11.2", "12.8", "56.6"],
            ["BLIP with reformulation", "33.7", "11.7", "14.8", "72.0"],
        ],
    ),
)
PERSONALITY = (
    (
        "From ParlAI's project page",
        ["", "BLEU-1", "BLEU-4", "ROUGE-L", "CIDEr", "SPICE"],
        [["UpDown (Shuster et al. 2019)", "44.0", "8.0", "27.4", "16.5", "5.2"]],
    ),
)
BY_FORMAT = {"FlickrStyle10K": FLICKRSTYLE, "PERSONALITY-CAPTIONS": PERSONALITY}
