name: tensordoc model card
description: Write or check the tensordoc section of a model card, and add it to the job summary.
branding:
  icon: file-text
  color: blue

inputs:
  sources:
    description: Files, folders, hf:// addresses or URLs, one on each line.
    default: .
  readme:
    description: The card to update. Leave it empty to write only the job summary.
    default: README.md
  check:
    description: With "true", write nothing and fail if the card is stale.
    default: "false"
  strict:
    description: With "true", fail on any warning.
    default: "false"
  stats:
    description: With "true", also read the weights, and warn of NaN and infinities.
    default: "false"
  summary:
    description: With "true", add the section to the job summary.
    default: "true"
  link-base:
    description: A URL to put before each file's link, for a card that is kept apart from the files.
    default: ""
  repo:
    description: The repository on the Hub, as OWNER/NAME, for download commands. An hf:// source names its own.
    default: ""
  columns:
    description: A CSV file of more columns for the table of files. Each row begins with a file name or a label.
    default: ""
  prompt-format:
    description: With "true", show the prompt that the chat template makes.
    default: "false"
  context:
    description: The number of tokens for the memory estimates.
    default: ""
  cache-type:
    description: The type of the KV cache for the memory estimates, such as q8_0.
    default: ""
  templates:
    description: A folder of templates that override tensordoc's.
    default: ""
  hf-token:
    description: A Hugging Face token, for private and gated repositories.
    default: ""

runs:
  using: composite
  steps:
    - name: Install tensordoc
      shell: bash
      run: |
        python=python3 scripts=bin
        if [ "$RUNNER_OS" = Windows ]; then python=python scripts=Scripts; fi
        "$python" -m venv "$RUNNER_TEMP/tensordoc"
        "$RUNNER_TEMP/tensordoc/$scripts/pip" install --quiet "${GITHUB_ACTION_PATH}[hub]"
    - name: Make the card
      shell: bash
      # Inputs go through the environment, so that none can become shell code.
      env:
        CARD_SOURCES: ${{ inputs.sources }}
        CARD_README: ${{ inputs.readme }}
        CARD_CHECK: ${{ inputs.check }}
        CARD_STRICT: ${{ inputs.strict }}
        CARD_STATS: ${{ inputs.stats }}
        CARD_SUMMARY: ${{ inputs.summary }}
        CARD_LINK_BASE: ${{ inputs.link-base }}
        CARD_REPO: ${{ inputs.repo }}
        CARD_COLUMNS: ${{ inputs.columns }}
        CARD_PROMPT_FORMAT: ${{ inputs.prompt-format }}
        CARD_CONTEXT: ${{ inputs.context }}
        CARD_CACHE_TYPE: ${{ inputs.cache-type }}
        CARD_TEMPLATES: ${{ inputs.templates }}
        CARD_TOKEN: ${{ inputs.hf-token }}
      run: |
        if [ -n "$CARD_TOKEN" ]; then export HF_TOKEN="$CARD_TOKEN"; fi
        sources=()
        while IFS= read -r line; do
          line=${line%$'\r'}
          if [ -n "$line" ]; then sources+=("$line"); fi
        done <<< "$CARD_SOURCES"

        scripts=bin
        if [ "$RUNNER_OS" = Windows ]; then scripts=Scripts; fi
        card=("$RUNNER_TEMP/tensordoc/$scripts/tensordoc" card)
        if [ -n "$CARD_LINK_BASE" ]; then card+=("--link-base=$CARD_LINK_BASE"); fi
        if [ -n "$CARD_TEMPLATES" ]; then card+=("--templates=$CARD_TEMPLATES"); fi
        if [ "$CARD_SUMMARY" = true ]; then card+=("--summary=$GITHUB_STEP_SUMMARY"); fi
        if [ -n "$CARD_REPO" ]; then card+=("--repo=$CARD_REPO"); fi
        if [ -n "$CARD_COLUMNS" ]; then card+=("--columns=$CARD_COLUMNS"); fi
        if [ "$CARD_PROMPT_FORMAT" = true ]; then card+=(--prompt-format); fi
        if [ -n "$CARD_CONTEXT" ]; then card+=("--context=$CARD_CONTEXT"); fi
        if [ -n "$CARD_CACHE_TYPE" ]; then card+=("--cache-type=$CARD_CACHE_TYPE"); fi
        if [ -n "$CARD_README" ]; then card+=("--readme=$CARD_README"); fi
        if [ "$CARD_CHECK" = true ]; then card+=(--check); fi
        if [ "$CARD_STRICT" = true ]; then card+=(--strict); fi
        if [ "$CARD_STATS" = true ]; then card+=(--stats); fi
        "${card[@]}" -- "${sources[@]}"
