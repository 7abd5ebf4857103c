"""What each tensor is: its component, its block and its layer, and then its plain name.

This is what happens to `model.layers.3.self_attn.q_proj.weight`.

1. wrappers.py finds nothing to take off. components.py finds no prefix of a vision model or a VAE, so the tensor is
   in the main *component*.
2. repetition.py sees that names repeat under `model.layers.N`. That is a *stack*, and `model.layers.3` is one
   *block* of it. Each block is a *group*, and so are the tensors of a component that are in no block.
3. The rest of the name, `self_attn.q_proj.weight`, is its *ending*. The tensors of a stack that have one ending are
   a *series*. The analysis loops over series, so its cost barely grows with the number of blocks.
4. suffixes.py splits the ending into the *module* `self_attn.q_proj` and the *part* `weight`.
5. vocabulary.py turns the module's words into the *terms* `self_attention` and `query`, by the table in
   knowledge/vocabulary.txt. neighbours.py and readings.py add what the block's other tensors and their shapes show.
6. layer_ids.py takes the *layer id* `attention.query` from the terms and the shape. Its first half is the *area*,
   which gives the *role*, Attention.
7. Last, english.py spells the terms as the *label* "Block 3 Self-Attention Query (W)".

tests/analysis/structure/test_rewording.py rewords the English, and checks that no figure, pairing or drawing moves.
"""
