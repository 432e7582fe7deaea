//! The files were written by libtiff and Pillow, from the one picture `word.png`.

use super::*;
use std::path::PathBuf;

fn folder() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/documents/pictures"].iter().collect()
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(folder().join(name)).unwrap()
}

fn first(bytes: Vec<u8>) -> Picture {
    pictures(bytes).unwrap().next().unwrap().unwrap()
}

/// The share of the pixels that are dark in one and light in the other.
fn difference(a: &RgbImage, b: &RgbImage) -> f64 {
    assert_eq!(a.dimensions(), b.dimensions());
    a.iter().zip(b.iter()).filter(|(a, b)| (**a < 128) != (**b < 128)).count() as f64 / a.len() as f64
}

#[test]
fn each_way_of_storing_a_picture_gives_the_same_pixels() {
    let expected = first(sample("word.png")).pixels;
    let names = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.starts_with("word-")).collect();
    assert_eq!(names.len(), 16);
    for name in names {
        let picture = first(sample(&name));
        assert_eq!((difference(&picture.pixels, &expected), picture.is_damaged), (0.0, false), "{name}");
    }
    assert!(difference(&first(sample("half-rows.tif")).pixels, &expected) < 0.02);
    assert!(difference(&first(sample("exif.jpg")).pixels, &first(sample("receipt.png")).pixels) < 0.001);
}

#[test]
fn white_writing_with_nothing_behind_it_can_be_seen() {
    let clear = image::RgbaImage::from_fn(2, 1, |x, _| [255, 255, 255, 255 * x as u8].into());
    assert_eq!(opaque(clear.into()).into_raw(), [0, 0, 0, 255, 255, 255]);
}

#[test]
fn lost_pixels_and_pages_are_noticed() {
    let photo = sample("skewed.jpg");
    assert!(first(photo[..photo.len() / 2].to_vec()).is_damaged);
    assert!(!first([&photo[..], b"\xff\xda a phone's video"].concat()).is_damaged);

    let mut fax = sample("word-g3.tif");
    fax[100..104].fill(0xa5);
    assert!(first(fax).is_damaged);

    let pages = sample("pages.tif");
    let whole = |bytes: &[u8]| pictures(bytes.to_vec()).unwrap().map(|page| page.is_ok()).collect::<Vec<_>>();
    assert_eq!(whole(&pages), [true, true]);
    assert_eq!(whole(&pages[..pages.len() - 100]), [true, false]);
}

#[test]
fn too_many_pixels_are_refused_before_they_are_decoded() {
    let mut photo = sample("skewed.jpg");
    let frame = memchr::memmem::find(&photo, b"\xff\xc0").unwrap();
    photo[frame + 5..frame + 9].fill(0x40);
    let cause = pictures(photo).err().unwrap().to_string();
    assert_eq!(cause, "its 16448 × 16448 pixels are more than 120 million; save it smaller");
}

#[test]
fn a_garbled_tiff_never_panics() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in ["word-g3.tif", "word-g4-reversed.tif", "word-palette.tif", "word-tiles.tif"] {
        for _ in 0..30 {
            let mut bytes = sample(name);
            let at = rng.usize(8..bytes.len());
            bytes[at] ^= 1 << rng.u8(..3);
            pictures(bytes).into_iter().flatten().for_each(drop);
        }
    }
}
