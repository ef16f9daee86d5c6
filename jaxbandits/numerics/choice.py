"""The arg max over arms, with ties broken at random."""

import jax
import jax.numpy as jnp
from jax import Array, lax

TIE_EPSILONS = 4
"""Scores this many machine epsilons (relative) below the top one count as tied with it."""

_TICKET_BITS = 29
_NORMAL_FLOAT = 1 << _TICKET_BITS


def choose(scores: Array, available: Array | None, key: Array) -> tuple[Array, Array]:
    """The index of the highest available score, and that score. Ties are broken uniformly.

    The score is NaN if that of any available arm is.

    Args:
        scores: (arms,)
        available: (arms,) booleans, or None if all arms are.
        key: a random key.
    """
    if available is not None:
        scores = jnp.where(available, scores, -jnp.inf)
    # `argmax` is scalar code on a CPU, whereas `max` and `min` of floats are vectorised. So each
    # arm draws a ticket that ends in its index, and the lowest ticket among the top arms wins.
    top = scores.max()
    beaten = scores < top * (1 - jnp.sign(top) * TIE_EPSILONS * jnp.finfo(scores.dtype).eps)
    if available is not None:
        beaten |= ~available
    index_mask = (1 << (len(scores) - 1).bit_length()) - 1
    tickets = _tickets(key, len(scores), index_mask)
    # The vectorised `max` skips NaN, so a NaN score shows itself by winning with a negative ticket.
    winner = jnp.where(beaten, jnp.inf, jnp.where(jnp.isnan(scores), -tickets, tickets)).min()
    index = lax.bitcast_convert_type(winner, jnp.int32) & index_mask
    return index, jnp.where(winner < 0, jnp.nan, top)


def _tickets(key: Array, count: int, index_mask: int) -> Array:
    """Distinct random floats whose lowest bits are 0, 1, 2, ..."""
    words = jax.random.key_data(key)
    index = jnp.arange(count, dtype=jnp.uint32)
    # A full generator for each arm would cost more than the rest of a round.
    bits = _scramble(_scramble(words[0] ^ words[-1]) + index) >> (32 - _TICKET_BITS)
    bits = (bits & ~jnp.uint32(index_mask)) | index | _NORMAL_FLOAT
    return lax.bitcast_convert_type(bits, jnp.float32)


def _scramble(bits: Array) -> Array:
    """The finaliser of MurmurHash3: each input bit flips each output bit half of the time."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return jnp.bitwise_xor(bits, bits >> 16)
