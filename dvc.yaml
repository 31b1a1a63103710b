stages:
  # slice and pin always run. Their outputs are byte-stable, so what follows reruns only when
  # something changed, even something that DVC cannot see: a branch, a checkpoint, a server.
  slice:
    cmd: python stages/slice.py
    always_changed: true
    params: [data]
    outs:
      - data/frozen/questions.jsonl
      - data/frozen/gold.jsonl

  prompts:
    cmd: python stages/prompts.py
    deps:
      - stages/prompts.py
      - ${prompts}
    params: [prompts]
    outs:
      - data/frozen/prompts.json

  parser:
    cmd: python stages/parser.py
    deps:
      - stages/parser.py
      - ${parser}
    params: [parser]
    outs:
      - data/frozen/parser.py

  pin:
    cmd: python stages/pin.py
    always_changed: true
    params: [model, discriminator, engine, arms]
    outs:
      - data/frozen/pin.json

  generate:
    cmd: python flows/generate.py
    deps:
      - flows/generate.py
      - data/frozen/questions.jsonl
      - data/frozen/prompts.json
      - data/frozen/parser.py
      - data/frozen/pin.json
    params: [seed, repeats, model, discriminator, engine, decoding, arms]
    outs:
      - results/calls.parquet
      - results/traces.parquet
      - results/generation.json

  score:
    cmd: python flows/score.py
    deps:
      - flows/score.py
      - results/calls.parquet
      - results/traces.parquet
      - results/generation.json
      - data/frozen/questions.jsonl
      - data/frozen/gold.jsonl
      - data/frozen/prompts.json
      - data/frozen/parser.py
    params:
      - params.yaml:
    outs:
      - results/inputs
      - results/answers.parquet
      - results/decisions.parquet
      - results/guards.json
      - results/summary.json
      - results/manifest.json
    metrics:
      - results/metrics.json

  # These two always run as well: DVC's run cache would skip the logging and the printed table.
  track:
    cmd: python stages/track.py
    always_changed: true
    deps:
      - results/manifest.json
    outs:
      - results/mlflow.json:
          cache: false

  report:
    cmd: python stages/report.py
    always_changed: true
    deps:
      - results/manifest.json
      - results/mlflow.json
    outs:
      - results/report.html
      - results/plots

plots:
  - accuracy against output tokens:
      x: output_tokens
      y: {results/plots/accuracy.json: accuracy}
      template: results/plots/template.json
  - accuracy against total tokens:
      x: total_tokens
      y: {results/plots/accuracy.json: accuracy}
      template: results/plots/template.json
