//! A live run's trace file. Without `--keep`, the first failure ends the writing, but the run and its checks go on.

use super::flight_recorder::FlightRecorder;
use crate::analysis::Analysis;
use crate::event::{Event, Time};
use crate::trace::{RecordCache, TraceFile, Writer};
use std::fs::File;
use std::io;

pub struct Store {
    writer: io::Result<Writer<TraceFile>>,
    recorder: Option<FlightRecorder>,
    /// The time of the latest event.
    now: Time,
}

impl Store {
    pub fn new(file: TraceFile) -> Self {
        let (recorder, limits) = file.limit().map(FlightRecorder::new).unzip();
        Self { writer: Writer::with_limits(file, limits.unwrap_or_default()), recorder, now: 0 }
    }

    #[inline]
    fn write(&mut self, work: impl FnOnce(&mut Writer<TraceFile>, Option<&mut FlightRecorder>) -> io::Result<()>) {
        if let Err(error) = self.writer.as_mut().map_or(Ok(()), |writer| work(writer, self.recorder.as_mut())) {
            self.writer = Err(error);
        }
    }

    /// `analysis` must have had this event, and no later one.
    #[inline]
    pub fn push(&mut self, time: Time, event: &Event, cache: Option<&mut RecordCache>, analysis: &mut Analysis) {
        self.now = self.now.max(time);
        let now = self.now;
        self.write(|writer, recorder| {
            writer.push_cached(time, event, cache)?;
            recorder.map_or(Ok(()), |recorder| recorder.rotate_if_due(now, writer, analysis))
        });
    }

    /// Makes all that is known so far survive this process.
    pub fn flush(&mut self, analysis: &mut Analysis) {
        let now = self.now;
        self.write(|writer, recorder| {
            recorder.map_or(Ok(()), |recorder| recorder.save_results(now, writer, analysis))?;
            writer.flush()
        });
    }

    /// Returns the file, which holds its name's lock.
    pub fn finish(mut self, analysis: &mut Analysis) -> io::Result<File> {
        self.flush(analysis);
        let mut writer = self.writer?;
        writer.push(self.now, &Event::End)?;
        writer.into_inner().and_then(TraceFile::into_file)
    }
}
