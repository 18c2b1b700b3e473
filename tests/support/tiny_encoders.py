"""Small random encoders of the real architectures, in the directory layout of `hf download`."""

import torch
import transformers

WAVEFORM_SETTINGS = {
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": (8,) * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
WHISPER_SETTINGS = {
    "d_model": 16,
    "encoder_layers": 3,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
}


def _save_perturbed(model, directory):
    for parameter in model.parameters():  # default biases (0) and gains (1) would hide errors
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(directory)


def write_encoders(directory, max_source_positions=100):
    """Write the two encoders of `w2v-aai`."""
    torch.manual_seed(0)
    whisper = transformers.WhisperConfig(**WHISPER_SETTINGS, max_source_positions=max_source_positions)
    models = {
        "wav2vec2-base-960h": transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**WAVEFORM_SETTINGS)),
        "whisper-small": transformers.WhisperForConditionalGeneration(whisper),
    }
    for name, model in models.items():
        _save_perturbed(model, directory / name)
    return directory


def write_pretrained_encoder(directory, model_type, do_normalize=True, **settings):
    """Write one model with its feature extractor. Whisper's input length is 2 s."""
    torch.manual_seed(0)
    if model_type == "whisper":
        defaults = WHISPER_SETTINGS | {"max_source_positions": 100, "num_mel_bins": 128}
        extractor = transformers.WhisperFeatureExtractor(feature_size=128, chunk_length=2)
    else:
        defaults, extractor = (
            WAVEFORM_SETTINGS,
            transformers.Wav2Vec2FeatureExtractor(do_normalize=do_normalize),
        )
    config = transformers.AutoConfig.for_model(model_type, **defaults | settings)
    _save_perturbed(transformers.AutoModel.from_config(config), directory)
    extractor.save_pretrained(directory)
    return directory
