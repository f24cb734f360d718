"""The FedChronos paper's study, with the controls that it lacks, on data that one person holds."""
