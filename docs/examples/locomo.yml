# Save as .github/workflows/locomo.yml. requirements.txt must list pytest-locomo and your system.
# Commit the baseline files too. docs/gating.md has the commands that make them.
# A run on your own chats writes a .gitignore in its folder. Nothing is uploaded then.
name: LoCoMo

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  BACKEND: keywords:Keywords

jobs:
  locomo:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt

      - name: Restore the dataset and the model's replies
        uses: actions/cache/restore@v6
        with:
          path: |
            ~/.cache/pytest-locomo
            .pytest_cache/d/locomo
          key: locomo-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: locomo-

      - name: Free retrieval gate against the baseline
        if: github.event_name == 'pull_request'
        run: >
          pytest --locomo-backend="$BACKEND" --locomo-offline
          --locomo-baseline=locomo-offline-baseline.json
          --locomo-fail-over=context_characters=2400

      - name: Judged run against the baseline
        if: github.event_name != 'pull_request'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: pytest --locomo-backend="$BACKEND" --locomo-baseline=locomo-baseline.json

      # Also after a red gate, or the next night would pay again.
      - name: Keep the replies
        if: always() && github.event_name != 'pull_request' && !hashFiles('reports/*/.gitignore')
        uses: actions/cache/save@v6
        with:
          path: |
            ~/.cache/pytest-locomo
            .pytest_cache/d/locomo
          key: locomo-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: actions/upload-artifact@v7
        if: always() && !hashFiles('reports/*/.gitignore')
        with:
          name: locomo-report
          path: reports/*/report.*

  # LoCoMo's licence rules out commercial use. If that applies to you, keep only the jobs below.
  explore:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt

      - name: No generated history breaks a rule
        run: pytest --locomo-backend="$BACKEND" --locomo-explore

  scenarios:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt

      - name: No drop from the baseline, and no leak between users
        run: >
          pytest --locomo-backend="$BACKEND" --locomo-dataset=scenarios
          --locomo-baseline=scenarios-baseline.json

      - uses: actions/upload-artifact@v7
        if: always() && !hashFiles('reports/*/.gitignore')
        with:
          name: scenarios-report
          path: reports/*/report.*
