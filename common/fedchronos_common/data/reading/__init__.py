"""From files of any format to sheets of cells, which the reader of each kind of series interprets."""
