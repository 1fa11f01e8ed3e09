"""Small models of well-known families, each with a way to make a batch of a size and a length."""

import torch
import transformers as hf
from torch import nn

VOCABULARY = 50
SMALL = dict(hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=4)
TEXT = dict(SMALL, vocab_size=VOCABULARY, pad_token_id=0, bos_token_id=1, eos_token_id=2)
DECODER = dict(TEXT, num_key_value_heads=2, use_cache=False)


def text(batch, length):
    ids = torch.randint(3, VOCABULARY, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, -2:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def classified_text(batch, length):
    return text(batch, length) | {"labels": torch.randint(2, (batch,))}


def translated_text(batch, length):
    return text(batch, length) | {"labels": torch.randint(3, VOCABULARY, (batch, length - 2))}


def images(batch, _length):
    return {"pixel_values": torch.randn(batch, 3, 32, 32), "labels": torch.randint(2, (batch,))}


class Gru(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 8)
        self.gru = nn.GRU(8, 12, num_layers=2, dropout=0.2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(24, 2)

    def forward(self, input_ids, labels):
        logits = self.head(self.gru(self.embed(input_ids))[0][:, -1])
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def unmasked_text(batch, length):
    return {k: v for k, v in classified_text(batch, length).items() if k != "attention_mask"}


# The model, and its batches.
FAMILIES = {
    "llama": (
        lambda: hf.LlamaForCausalLM(
            hf.LlamaConfig(**DECODER, tie_word_embeddings=True, attention_dropout=0.1)
        ),
        text,
    ),
    "gpt2": (
        lambda: hf.GPT2LMHeadModel(
            hf.GPT2Config(
                n_embd=16,
                n_layer=2,
                n_head=4,
                n_positions=64,
                vocab_size=VOCABULARY,
                use_cache=False,
            )
        ),
        text,
    ),
    "bert": (lambda: hf.BertForSequenceClassification(hf.BertConfig(**TEXT)), classified_text),
    "t5": (
        lambda: hf.T5ForConditionalGeneration(
            hf.T5Config(
                vocab_size=VOCABULARY,
                d_model=16,
                d_kv=4,
                d_ff=32,
                num_layers=2,
                num_heads=4,
                decoder_start_token_id=0,
                use_cache=False,
            )
        ),
        translated_text,
    ),
    "vit": (
        lambda: hf.ViTForImageClassification(
            hf.ViTConfig(**SMALL, image_size=32, patch_size=8, hidden_dropout_prob=0.1)
        ),
        images,
    ),
    "resnet": (
        lambda: hf.ResNetForImageClassification(
            hf.ResNetConfig(
                embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic"
            )
        ),
        images,
    ),
    "gru": (Gru, unmasked_text),
}

LANGUAGE_MODELS = {
    "qwen3": lambda: hf.Qwen3ForCausalLM(hf.Qwen3Config(**DECODER, head_dim=4)),
    "mistral": lambda: hf.MistralForCausalLM(hf.MistralConfig(**DECODER, sliding_window=4)),
    "gemma2": lambda: hf.Gemma2ForCausalLM(
        hf.Gemma2Config(**DECODER, head_dim=4, sliding_window=4)
    ),
    "phi3": lambda: hf.Phi3ForCausalLM(hf.Phi3Config(**DECODER)),
    "neox": lambda: hf.GPTNeoXForCausalLM(
        hf.GPTNeoXConfig(**TEXT | dict(hidden_size=32), use_cache=False)
    ),
    "eager_llama": lambda: hf.LlamaForCausalLM(
        hf.LlamaConfig(**DECODER, attention_dropout=0.1, attn_implementation="eager")
    ),
    "roberta": lambda: hf.RobertaForMaskedLM(hf.RobertaConfig(**TEXT)),
    "deberta": lambda: hf.DebertaV2ForMaskedLM(hf.DebertaV2Config(**TEXT, relative_attention=True)),
    "distilbert": lambda: hf.DistilBertForMaskedLM(
        hf.DistilBertConfig(vocab_size=VOCABULARY, dim=16, hidden_dim=32, n_layers=2, n_heads=4)
    ),
}
STAGES = dict(hidden_sizes=[8, 16], depths=[1, 1], num_stages=2)
CLASSIFIERS = {
    "convnext": lambda: hf.ConvNextForImageClassification(hf.ConvNextConfig(**STAGES)),
    "mobilenet": lambda: hf.MobileNetV2ForImageClassification(
        hf.MobileNetV2Config(image_size=32, depth_multiplier=0.1, output_stride=8)
    ),
    "swin": lambda: hf.SwinForImageClassification(
        hf.SwinConfig(
            image_size=32,
            embed_dim=8,
            depths=[2, 1],
            num_heads=[2, 2],
            window_size=4,
            drop_path_rate=0.0,
        )
    ),
    "dinov2": lambda: hf.Dinov2ForImageClassification(
        hf.Dinov2Config(**SMALL, image_size=48, patch_size=8)
    ),
}


def speech(batch, length):
    labels = torch.randint(3, VOCABULARY, (batch, length))
    return {"input_features": torch.randn(batch, 8, 20), "labels": labels}


def whisper():
    sizes = dict(layers=1, attention_heads=2, ffn_dim=16)
    both = {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()}
    tokens = dict(pad_token_id=0, bos_token_id=1, eos_token_id=2, decoder_start_token_id=1)
    config = hf.WhisperConfig(
        **both,
        **tokens,
        vocab_size=VOCABULARY,
        d_model=16,
        num_mel_bins=8,
        max_source_positions=10,
        use_cache=False,
    )
    return hf.WhisperForConditionalGeneration(config)


MORE_FAMILIES = (
    {name: (make, text) for name, make in LANGUAGE_MODELS.items()}
    | {name: (make, images) for name, make in CLASSIFIERS.items()}
    | {"whisper": (whisper, speech)}
)
