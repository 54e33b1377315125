"""The pretrained models that a night exports."""

from __future__ import annotations

from typing import Any, NamedTuple


class Pretrained(NamedTuple):
    preset: str
    #: The class in `keras_hub.models` that a user would load it with.
    kind: str

    @property
    def takes_images(self) -> bool:
        return self.kind == "ImageClassifier"

    def load(self, **options: Any) -> Any:
        import keras_hub

        return getattr(keras_hub.models, self.kind).from_preset(self.preset, **options)


MODELS = {
    "ResNet-18": Pretrained("hf://timm/resnet18.a1_in1k", "ImageClassifier"),
    "ViT-B/16": Pretrained("hf://google/vit-base-patch16-224", "ImageClassifier"),
    "MiniLM": Pretrained("hf://sentence-transformers/all-MiniLM-L6-v2", "TextEmbedder"),
    "DistilBERT": Pretrained("hf://distilbert/distilbert-base-uncased", "Backbone"),
    "DistilGPT2": Pretrained("hf://distilbert/distilgpt2", "CausalLM"),
}
