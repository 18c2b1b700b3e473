- bundled: weights/sm-aai
  input: audio
  use: streams and large batches; 600ms is the default of artzoo.load
  recipe: recipes/zoo/sm-aai.yaml
  data: 6.2 h of speech by about 1,800 speakers
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: 067ca9d30b275a4ed1ffe82e873b30eef501fa809a7796a958ae924c80b54f3e, model.safetensors: a19b85f76d58dccd19acac5a775b4f9222125311ff429d62863dfcb1d9b25e7e}
  names:
    sm-aai-200ms:
      chunk: 20
      latency: 0.24
      scores: {msak0_test: 0.727, fsew0_test: 0.708, usc_test: 0.776, hprc_test: 0.742, mandarin_development: 0.645, mandarin_test: 0.545}
      intervals:
        msak0_test: [0.709, 0.745]
        fsew0_test: [0.693, 0.723]
        usc_test: [0.769, 0.783]
    sm-aai-300ms:
      chunk: 30
      latency: 0.34
      scores: {msak0_test: 0.734, fsew0_test: 0.71, usc_test: 0.783, hprc_test: 0.764, mandarin_development: 0.651, mandarin_test: 0.55}
      intervals:
        msak0_test: [0.716, 0.751]
        fsew0_test: [0.694, 0.725]
        usc_test: [0.776, 0.79]
    sm-aai-400ms:
      chunk: 40
      latency: 0.44
      scores: {msak0_test: 0.739, fsew0_test: 0.718, usc_test: 0.787, hprc_test: 0.758, mandarin_development: 0.656, mandarin_test: 0.555}
      intervals:
        msak0_test: [0.722, 0.756]
        fsew0_test: [0.703, 0.733]
        usc_test: [0.78, 0.793]
    sm-aai-500ms:
      chunk: 50
      latency: 0.54
      scores: {msak0_test: 0.741, fsew0_test: 0.718, usc_test: 0.79, hprc_test: 0.768, mandarin_development: 0.661, mandarin_test: 0.559}
      intervals:
        msak0_test: [0.723, 0.759]
        fsew0_test: [0.7, 0.733]
        usc_test: [0.784, 0.797]
    sm-aai-600ms:
      chunk: 60
      latency: 0.64
      scores: {msak0_test: 0.742, fsew0_test: 0.719, usc_test: 0.792, hprc_test: 0.78, mandarin_development: 0.662, mandarin_test: 0.56}
      intervals:
        msak0_test: [0.726, 0.758]
        fsew0_test: [0.704, 0.733]
        usc_test: [0.785, 0.798]
    sm-aai-700ms:
      chunk: 70
      latency: 0.74
      scores: {msak0_test: 0.742, fsew0_test: 0.721, usc_test: 0.793, hprc_test: 0.79, mandarin_development: 0.662, mandarin_test: 0.562}
      intervals:
        msak0_test: [0.725, 0.759]
        fsew0_test: [0.704, 0.736]
        usc_test: [0.786, 0.8]
    sm-aai-800ms:
      chunk: 80
      latency: 0.84
      scores: {msak0_test: 0.743, fsew0_test: 0.722, usc_test: 0.793, hprc_test: 0.784, mandarin_development: 0.664, mandarin_test: 0.561}
      intervals:
        msak0_test: [0.726, 0.76]
        fsew0_test: [0.707, 0.736]
        usc_test: [0.787, 0.8]
    sm-aai-900ms:
      chunk: 90
      latency: 0.94
      scores: {msak0_test: 0.744, fsew0_test: 0.721, usc_test: 0.793, hprc_test: 0.784, mandarin_development: 0.663, mandarin_test: 0.562}
      intervals:
        msak0_test: [0.727, 0.761]
        fsew0_test: [0.704, 0.735]
        usc_test: [0.787, 0.8]
    sm-aai-1000ms:
      chunk: 100
      latency: 1.04
      scores: {msak0_test: 0.745, fsew0_test: 0.724, usc_test: 0.796, hprc_test: 0.782, mandarin_development: 0.665, mandarin_test: 0.565}
      intervals:
        msak0_test: [0.727, 0.762]
        fsew0_test: [0.707, 0.739]
        usc_test: [0.789, 0.802]
- bundled: weights/w2v-aai
  input: audio
  use: the best accuracy, on whole recordings
  recipe: docs/pretraining.md
  data: 1,086 utterances of USC-TIMIT, and 25 min of other speech
  labels: measured EMA, and a model-labelled phonetic prior
  licence: CC-BY-4.0
  sha256: {config.json: e825904d2f74ddbfcb86184fa60861bde97e92e1bf27fc1c342e52adbc4dcd46, model.safetensors: 693a73f5e832d30909ab93d0b0058cf5cc023448b7197ce247e8d244b14ca935}
  names:
    w2v-aai:
      scores: {msak0_test: 0.799, fsew0_test: 0.76, usc_test: 0.848, hprc_test: 0.824, mandarin_development: 0.722, mandarin_test: 0.638}
      intervals:
        msak0_test: [0.785, 0.811]
        fsew0_test: [0.745, 0.772]
        usc_test: [0.843, 0.853]
- bundled: weights/live-aai
  input: audio
  use: real-time animation
  recipe: recipes/zoo/live-aai.yaml
  data: 6.2 h of speech by about 1,800 speakers
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: edbf4c3bb33cf976e980207af42cf7ff9ad35644b85c2e884d55326134f24b5c, model.safetensors: 827a281214e620e67229432044a611ed8b10fe93bb0079011d810562491bac97}
  names:
    live-aai:
      latency: 0.03
      scores: {msak0_test: 0.677, fsew0_test: 0.661, usc_test: 0.719, hprc_test: 0.699, mandarin_development: 0.626, mandarin_test: 0.528}
      intervals:
        msak0_test: [0.653, 0.699]
        fsew0_test: [0.645, 0.678]
        usc_test: [0.71, 0.729]
- bundled: weights/t-aai
  input: audio
  use: whole recordings, with no download; the default of the commands
  recipe: recipes/zoo/t-aai.yaml
  data: 6.2 h of speech by about 1,800 speakers
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: c3c02808883f9d6974a2f6e48a57f374481a71681941450393fc6a0a2fc61db9, model.safetensors: 3f0c0b76c3bef3cb5eaf7e2b7503a52b37042046609e9fc555ce9bc1bed388c6}
  names:
    t-aai:
      scores: {msak0_test: 0.749, fsew0_test: 0.734, usc_test: 0.807, hprc_test: 0.8, mandarin_development: 0.678, mandarin_test: 0.586}
      intervals:
        msak0_test: [0.731, 0.766]
        fsew0_test: [0.718, 0.749]
        usc_test: [0.8, 0.813]
- bundled: weights/sic-aai
  input: audio
  use: the baseline without memory
  recipe: recipes/zoo/sic-aai.yaml
  data: 6.2 h of speech by about 1,800 speakers
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: 6f82002ad33ff0d2a25aa694432e170985c318c640172375dfcaf5b60704b73c, model.safetensors: 85423d908e629c1202ed15226fb7a73f53c7e7a3c1988a402859c7bd7ab8ca58}
  names:
    sic-aai-200ms:
      chunk: 20
      latency: 0.24
      scores: {msak0_test: 0.698, fsew0_test: 0.697, usc_test: 0.756, hprc_test: 0.739, mandarin_development: 0.635, mandarin_test: 0.538}
      intervals:
        msak0_test: [0.679, 0.716]
        fsew0_test: [0.682, 0.712]
        usc_test: [0.748, 0.763]
    sic-aai-300ms:
      chunk: 30
      latency: 0.34
      scores: {msak0_test: 0.713, fsew0_test: 0.701, usc_test: 0.773, hprc_test: 0.753, mandarin_development: 0.643, mandarin_test: 0.54}
      intervals:
        msak0_test: [0.695, 0.732]
        fsew0_test: [0.685, 0.716]
        usc_test: [0.767, 0.78]
    sic-aai-400ms:
      chunk: 40
      latency: 0.44
      scores: {msak0_test: 0.72, fsew0_test: 0.711, usc_test: 0.776, hprc_test: 0.764, mandarin_development: 0.65, mandarin_test: 0.548}
      intervals:
        msak0_test: [0.702, 0.738]
        fsew0_test: [0.696, 0.726]
        usc_test: [0.769, 0.783]
    sic-aai-500ms:
      chunk: 50
      latency: 0.54
      scores: {msak0_test: 0.73, fsew0_test: 0.714, usc_test: 0.782, hprc_test: 0.766, mandarin_development: 0.656, mandarin_test: 0.554}
      intervals:
        msak0_test: [0.711, 0.748]
        fsew0_test: [0.696, 0.73]
        usc_test: [0.776, 0.789]
    sic-aai-600ms:
      chunk: 60
      latency: 0.64
      scores: {msak0_test: 0.73, fsew0_test: 0.713, usc_test: 0.785, hprc_test: 0.781, mandarin_development: 0.654, mandarin_test: 0.553}
      intervals:
        msak0_test: [0.713, 0.746]
        fsew0_test: [0.698, 0.727]
        usc_test: [0.778, 0.792]
    sic-aai-700ms:
      chunk: 70
      latency: 0.74
      scores: {msak0_test: 0.736, fsew0_test: 0.718, usc_test: 0.788, hprc_test: 0.789, mandarin_development: 0.659, mandarin_test: 0.554}
      intervals:
        msak0_test: [0.718, 0.753]
        fsew0_test: [0.702, 0.733]
        usc_test: [0.781, 0.795]
    sic-aai-800ms:
      chunk: 80
      latency: 0.84
      scores: {msak0_test: 0.73, fsew0_test: 0.72, usc_test: 0.788, hprc_test: 0.784, mandarin_development: 0.66, mandarin_test: 0.556}
      intervals:
        msak0_test: [0.712, 0.748]
        fsew0_test: [0.704, 0.734]
        usc_test: [0.782, 0.795]
    sic-aai-900ms:
      chunk: 90
      latency: 0.94
      scores: {msak0_test: 0.734, fsew0_test: 0.719, usc_test: 0.788, hprc_test: 0.78, mandarin_development: 0.658, mandarin_test: 0.558}
      intervals:
        msak0_test: [0.714, 0.753]
        fsew0_test: [0.703, 0.734]
        usc_test: [0.782, 0.795]
    sic-aai-1000ms:
      chunk: 100
      latency: 1.04
      scores: {msak0_test: 0.736, fsew0_test: 0.722, usc_test: 0.792, hprc_test: 0.782, mandarin_development: 0.662, mandarin_test: 0.56}
      intervals:
        msak0_test: [0.717, 0.754]
        fsew0_test: [0.706, 0.737]
        usc_test: [0.785, 0.798]
- bundled: weights/ul-aai
  input: audio
  use: the frame-by-frame baseline
  recipe: recipes/zoo/ul-aai.yaml
  data: 6.2 h of speech by about 1,800 speakers
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: 9cadf5a78379aa949712669c924cb06a4e978448e055201fcdd6aa3ef0f879ee, model.safetensors: 57c4e05e910e249dff5878a935cb471ea610114d6c1b3f53fc0c2f3c701dcdfc}
  names:
    ul-aai:
      latency: 0.05
      scores: {msak0_test: 0.684, fsew0_test: 0.662, usc_test: 0.727, hprc_test: 0.701, mandarin_development: 0.622, mandarin_test: 0.53}
      intervals:
        msak0_test: [0.663, 0.706]
        fsew0_test: [0.644, 0.68]
        usc_test: [0.718, 0.736]
- bundled: weights/mfcc
  input: audio
  use: the acoustic BLSTM baseline
  recipe: recipes/zoo/mfcc.yaml
  data: 6.2 h of speech by about 1,800 speakers
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: 84384b9791b5e7dfd872a247b4037064c0a36e57ec5c570b50706b678c9f6ded, model.safetensors: 7597779ff6ac2bd6528e2494fcad7b200efe32e8ffdcaf04ec104358695a8894}
  names:
    mfcc:
      scores: {msak0_test: 0.725, fsew0_test: 0.702, usc_test: 0.768, hprc_test: 0.765, mandarin_development: 0.643, mandarin_test: 0.546}
      intervals:
        msak0_test: [0.707, 0.742]
        fsew0_test: [0.684, 0.719]
        usc_test: [0.759, 0.776]
- bundled: weights/mfcc-tphn
  input: audio and phones
  use: recordings with a transcript
  recipe: recipes/zoo/mfcc-tphn.yaml
  data: 3.2 h of LibriSpeech and Speech Commands
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: df7abe2cc00cd1299385c993efc0284cc607d5784f5a87a98b6e6cba358f4054, model.safetensors: 36703858664b9b7f99d1ee483f41ec76f4431ed67b189045bb242f2611853145}
  names:
    mfcc-tphn:
      scores: {msak0_test: 0.771, fsew0_test: 0.713, usc_test: 0.8, hprc_test: 0.811}
      intervals:
        msak0_test: [0.757, 0.784]
        fsew0_test: [0.697, 0.729]
        usc_test: [0.792, 0.807]
- bundled: weights/tphn
  input: timed phones
  use: timed phones, independent of the voice
  recipe: recipes/zoo/tphn.yaml
  data: 3.2 h of LibriSpeech and Speech Commands
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: 073d8433361715ecffaad34ada5025568ad77c727896b1c03ddb112cf59b2883, model.safetensors: 2923a59c4b24dd01ac554751113e3451d2ccb656946fd884711335765a6887f9}
  names:
    tphn:
      scores: {msak0_test: 0.682, fsew0_test: 0.634, usc_test: 0.742, hprc_test: 0.784}
      intervals:
        msak0_test: [0.655, 0.704]
        fsew0_test: [0.608, 0.657]
        usc_test: [0.725, 0.759]
- bundled: weights/phn
  input: text or phones
  use: text alone
  recipe: recipes/zoo/phn.yaml
  data: 3.2 h of LibriSpeech and Speech Commands
  labels: model-labelled by w2v-aai
  licence: CC-BY-4.0
  sha256: {config.json: 1a7aa12ce67f29f6fee5217585f6ce0cb38bd27a19eb185ca5968f68d70dc74b, model.safetensors: f30791d5fd0d37fec07498e396f63064ca608c9833b1fba93723703a0e81b627}
  names:
    phn:
      scores: {msak0_test: 0.708, fsew0_test: 0.64, usc_test: 0.773, hprc_test: 0.788}
      intervals:
        msak0_test: [0.689, 0.726]
        fsew0_test: [0.618, 0.661]
        usc_test: [0.764, 0.783]
