"""Equations 1-9 as the paper writes them: one caption at a time, with nothing batched, padded or projected ahead.

It borrows a model's weights and none of its code. The batched model must equal it, and benchmarks start from it.
"""

import torch


def lstm(weight, bias, x, h, c):
    i, f, g, o = (weight @ torch.cat([x, h]) + bias).chunk(4)
    c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
    return torch.sigmoid(o) * torch.tanh(c), c


class PlainThreeM:
    def __init__(self, model):
        self.config, self.w = model.config, dict(model.named_parameters()) | dict(model.named_buffers())
        self.names = ["text"] * self.config.use_text + ["visual"] * self.config.use_visual
        self.attention_lstm = {}
        for name in self.names:  # its input is [h_lang, summary, word, style], and then its own h_att
            of_lang, of_att = self.w[f"{name}.from_state.weight"].chunk(2, dim=1)
            parts = ["summary", "word", *["style"] * self.config.use_style]
            middle = [self.w[f"{name}.from_{part}.weight"] for part in parts]
            self.attention_lstm[name] = torch.cat([of_lang, *middle, of_att], dim=1)

    def linear(self, name, x):
        return self.w[f"{name}.weight"] @ x + self.w.get(f"{name}.bias", 0)

    def word(self, token):
        return torch.relu(self.w["words.0.weight"][token])

    def encode(self, pooled, grid, dense):
        """`dense` is a list of up to five lists of word ids. Gives each branch's summary and its vectors."""
        w, seen = self.w, {}
        if self.config.use_text:
            weight = torch.cat([w["dense_lstm.weight_ih"], w["dense_lstm.weight_hh"]], dim=1)
            last, v_w = [], []
            for caption in [*dense, *[[]] * (5 - len(dense))]:
                h = c = pooled.new_zeros(self.config.feature_size)
                for token in caption:
                    h, c = lstm(weight, w["dense_lstm.bias_ih"] + w["dense_lstm.bias_hh"], self.word(token), h, c)  # 1
                    v_w.append(c)
                last.append(h)
            seen["text"] = torch.cat(last), v_w
        if self.config.use_visual:

            def feature(name, x):
                return torch.relu(self.linear(f"{name}.linear", (x - w[f"{name}.centre"]) * w[f"{name}.scale"]))

            seen["visual"] = feature("pooled", pooled), [feature("grid", cell) for cell in grid]
        return seen

    def start(self):
        return (self.w["output.weight"].new_zeros(self.config.hidden_size),) * 4

    def step(self, seen, style, token, state):
        w, (h_att, c_att, h_lang, c_lang) = self.w, state
        w_t = self.word(token)
        if self.config.use_style:
            w_t = torch.cat([w_t, self.linear("styles.1", w["styles.0.weight"][style])])
        new = []
        for name, (summary, vectors) in seen.items():
            x = torch.cat([h_lang, summary, w_t])
            h_a, c_a = lstm(self.attention_lstm[name], w[f"{name}.from_summary.bias"], x, h_att, c_att)  # 2
            v_hat = h_a.new_zeros(self.config.feature_size)
            if vectors:
                v = torch.stack(vectors)
                inner = v @ w[f"{name}.w_va.weight"].T + w[f"{name}.w_va.bias"] + self.linear(f"{name}.w_ha", h_a)
                a = torch.tanh(inner) @ w[f"{name}.w_a.weight"][0]  # 3
                alpha = torch.softmax(a, 0)  # 4
                v_hat = alpha @ v  # 5
            language = w[f"{name}.language.weight"], w[f"{name}.language.bias"]
            h_l, c_l = lstm(*language, torch.cat([v_hat, h_a]), h_lang, c_lang)  # 6
            new.append((h_a, c_a, h_l, c_l))
        h_att, c_att, h_lang, c_lang = (sum(parts) for parts in zip(*new, strict=True))  # 7, 8
        share = 1 if self.config.cell_fusion == "sum" else 1 / len(new)
        output = h_lang  # 9, with dropout off
        return torch.log_softmax(self.linear("output", output), 0), (h_att, c_att * share, h_lang, c_lang * share)

    def logprobs(self, seen, style, tokens):
        state, lines = self.start(), []
        for token in tokens:
            line, state = self.step(seen, style, token, state)
            lines.append(line)
        return torch.stack(lines)
