package nodenet

// DamagedFile is where in the data folder Open sets aside a record that it cannot use.
const DamagedFile = "attachments.damaged"
