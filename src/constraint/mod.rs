//! Each kind of constraint becomes an llguidance grammar.
