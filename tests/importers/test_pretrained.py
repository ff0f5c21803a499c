"""Real pretrained transformers, as `save_pretrained` leaves them. They are downloaded from Hugging Face."""

import numpy as np
import onnxruntime
import pytest

import tensorferry

pytestmark = pytest.mark.slow


def converted(model, folder, feeds):
    """The ONNX model's outputs by name. The folder holds the weights as .h5 beside the SavedModel."""
    model.save_pretrained(folder / "model", saved_model=True)
    result = tensorferry.convert(folder / "model", folder / "model.onnx")
    assert result.check.status == "passed", result.check.reason
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds)))


def test_bert_fills_in_a_word(tmp_path):
    from transformers import AutoTokenizer, TFBertForMaskedLM

    name = "google-bert/bert-base-uncased"
    tokenizer, model = (
        AutoTokenizer.from_pretrained(name),
        TFBertForMaskedLM.from_pretrained(name, use_safetensors=True),
    )
    tokens = tokenizer(["The capital of France is [MASK].", "Short."], padding=True, return_tensors="np")
    feeds = {key: array.astype("int32") for key, array in tokens.items()}
    logits = converted(model, tmp_path, feeds)["logits"]
    np.testing.assert_allclose(logits, model(feeds).logits, atol=1e-3)
    assert tokenizer.decode(logits[0, 6].argmax()) == "paris"


def test_whisper_gives_the_same_logits(tmp_path):
    from transformers import TFWhisperForConditionalGeneration, WhisperFeatureExtractor

    name = "openai/whisper-tiny"
    model = TFWhisperForConditionalGeneration.from_pretrained(name, use_safetensors=True, use_cache=False)
    chirp = np.sin(np.linspace(0, 100, 32_000) ** 2).astype("float32")
    ids = np.int32([[model.config.decoder_start_token_id, 50259, 50359, 50363]])
    feeds = {
        "input_features": WhisperFeatureExtractor()(chirp, sampling_rate=16_000, return_tensors="np").input_features,
        "decoder_input_ids": ids,
        "decoder_attention_mask": np.ones_like(ids),
    }
    np.testing.assert_allclose(converted(model, tmp_path, feeds)["logits"], model(feeds).logits, atol=1e-2)
