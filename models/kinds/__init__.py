"""Kinds of defect: `traits` measures how a defect looks, and `naming` names it after the examples that it is like."""
