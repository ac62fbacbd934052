project:
  type: website

format:
  html:
    theme: [cosmo, theme.scss]
    toc: true
    toc-depth: 2
    html-math-method: mathml
    highlight-style: github
    grid:
      body-width: 880px

filters: [readme.lua, imports.lua, shell.lua, comfort.lua]
format-links: false

website:
  favicon: site/icon.svg
  page-navigation: true
  search: true
  navbar:
    background: primary
    search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: The decoder
        contents:
          - 00_numpy_decoder.ipynb
          - 01_learning.ipynb
          - 02_masks.ipynb
          - 03_attention.ipynb
          - 04_cross_attention.ipynb
          - 05_embeddings.ipynb
          - 06_block.ipynb
          - 07_gpt.ipynb
          - 08_kv_cache.ipynb
          - 09_gpt2_on_one_page.ipynb
          - 10_encoder_decoder.ipynb
          - 11_looking_inside.ipynb
      - section: Decoding
        contents:
          - 12_tokens.ipynb
          - 13_sampling.ipynb
          - 14_generation_loop.ipynb
          - 15_beam_search.ipynb
          - 16_scoring.ipynb
          - 17_speculation.ipynb
          - 18_constrained_output.ipynb
      - section: The workbook
        contents:
          - workbook/index.ipynb
          - workbook/1_attention.ipynb
          - workbook/2_gpt.ipynb
          - workbook/3_decoding.ipynb
          - workbook/4_gpt2.ipynb
          - workbook/5_today.ipynb
      - section: From GPT-2 to today
        contents:
          - 19_gpt2.ipynb
          - 20_rmsnorm_and_gates.ipynb
          - 21_rotary.ipynb
          - 22_smaller_caches.ipynb
          - 23_llama.ipynb
          - 24_latent_attention.ipynb
          - 25_experts.ipynb
          - 26_change_the_architecture.ipynb
      - section: Reading a source
        contents:
          - 27_t5.ipynb
          - 28_bart_and_marian.ipynb
          - 29_pictures.ipynb
      - section: Training
        contents:
          - 30_training_data.ipynb
          - 31_training_loop.ipynb
          - 32_from_scratch.ipynb
          - 33_scaling.ipynb
          - 34_fine_tuning.ipynb
          - 35_assistant.ipynb
          - 36_several_devices.ipynb
      - section: Speed
        contents:
          - 37_where_time_goes.ipynb
          - 38_attention_in_tiles.ipynb
          - 39_faster_products.ipynb
          - 40_quantisation.ipynb
          - 41_replaying_a_step.ipynb
          - 42_many_texts_at_once.ipynb
      - section: A model of your own
        contents:
          - 43_pretraining.ipynb
          - 44_conversation.ipynb
      - section: Guides
        contents:
          - guides/generate.ipynb
          - guides/translate.ipynb
          - guides/pictures.ipynb
          - guides/json.ipynb
          - guides/score.ipynb
          - guides/own_model.ipynb
          - guides/train.ipynb
          - guides/finetune.ipynb
          - guides/fast.ipynb
          - guides/own_encoder.ipynb
          - guides/teach.ipynb
      - section: Reference
        contents:
          - reference/running.ipynb
          - reference/checkpoints.ipynb
          - section: API
            contents:
              - text: Every public name
                href: reference/api.ipynb
              - reference/api/text.ipynb
              - reference/api/options.ipynb
              - reference/api/tokens.ipynb
              - reference/api/parts.ipynb
              - reference/api/models.ipynb
              - reference/api/training.ipynb
              - reference/api/speed.ipynb
              - reference/api/inside.ipynb
              - reference/api/workbook.ipynb
          - reference/commands.ipynb
          - reference/families.ipynb
          - reference/from_transformers.ipynb
          - reference/formats.ipynb
          - reference/glossary.ipynb
          - reference/notation.ipynb
          - reference/symptoms.ipynb
          - reference/benchmarks.ipynb
          - reference/architecture.ipynb
      - section: Library source
        contents:
          - section: model
            contents: "library/model/*.ipynb"
          - section: decoding
            contents: "library/decoding/*.ipynb"
          - section: pretrained
            contents: "library/pretrained/*.ipynb"
          - section: text
            contents: "library/text/*.ipynb"
          - section: files
            contents: "library/files/*.ipynb"
          - section: training
            contents: "library/training/*.ipynb"
          - section: speed
            contents: "library/speed/*.ipynb"
          - section: cli
            contents: "library/cli/*.ipynb"
          - section: workbook
            contents: "library/workbook/*.ipynb"
          - section: top level
            contents: "library/*.ipynb"

metadata-files: [nbdev.yml]
