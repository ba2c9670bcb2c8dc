"""The labelling loop: selecting texts, writing files to label them in, and auditing labels."""
