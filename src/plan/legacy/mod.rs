//! Conversion of the 2018 object forms.
