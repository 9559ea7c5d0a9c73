#!/bin/sh
# `build.sh FOLDER OUT [OPTION...]` compiles the Whisper in FOLDER into four libraries in OUT. The options are nnc's.
set -eu
model=$1 out=$2
shift 2
set -- --emit static "$@"

layers=$(python -c 'import json, sys; print(json.load(sys.stdin)["decoder_layers"])' < "$model/config.json")
projections=$(seq 0 $((layers - 1)) | sed 's/.*/present.&.encoder.key,present.&.encoder.value/' | paste -sd,)

nnc compile mel.onnx --name mel -o "$out/mel" "$@"
nnc compile "$model/encoder_model.onnx" --name encoder -o "$out/encoder" --size batch_size=1 "$@"

# Of the first-step decoder, only the layers that make keys and values from the encoder's output are kept. They read
# just the batch size from input_ids.
nnc compile "$model/decoder_model.onnx" --name cross -o "$out/cross" \
    --outputs "$projections" --constant 'input_ids=[[0]]' \
    --size batch_size=1 --size encoder_sequence_length=1500 "$@"

# The other decoder does every step, the first one from an empty cache.
nnc compile "$model/decoder_with_past_model.onnx" --name decoder -o "$out/decoder" \
    --state 'past_key_values.*.decoder.key=present.*.decoder.key' \
    --state 'past_key_values.*.decoder.value=present.*.decoder.value' \
    --size batch_size=1 --size encoder_sequence_length=1500 \
    --size decoder_sequence_length=1 --size past_decoder_sequence_length=0..447 "$@"
