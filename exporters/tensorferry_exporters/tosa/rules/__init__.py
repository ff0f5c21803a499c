"""The legalizations, by op family.

A rule that `expands` brings a hard case down to simpler core ops, where constants fold and every element type works.
The others build TOSA ops from operands in their stored types.
"""
